/* A driver that claims an H100, and compiles nothing. It fails the test if the library misuses it,
 * and of all kernels it runs only those by which the library tests a device. */
#ifndef FAULTS_MOCK_H
#define FAULTS_MOCK_H

#include "cl/runtime/loader.h"

#include <check.h>

#define MOCK "Mock GPU"
#define MOCK_UNITS "fma mma wgmma-tf32 wgmma"

typedef enum defect {
    NO_DEFECT,
    NO_PLATFORM,
    NO_DEVICE,
    ANSWERS_NO_QUERY,
    MAKES_NO_CONTEXT,
    REJECTS_ALL_SOURCE,
    LAUNCHES_NOTHING,
    COMPUTES_NOTHING,
    REJECTS_BINARIES,
    GIVES_NO_PTX,
} defect;

typedef struct mock_state {
    defect has;
    bool is_intel;           /* it claims an Arc instead */
    bool is_small;           /* with is_intel, an Iris Xe of 96 units */
    const char *driver;      /* if not NULL, its version */
    size_t largest_buffer;   /* if not 0, creating a larger one fails */
    size_t largest_resident; /* the same, but only at a launch, as on NVIDIA's driver */
    size_t memory;     /* if not 0, what all buffers together may take at a launch or a copy */
    int compiles;      /* of source */
    int host_pointers; /* that queued copies are still using */
} mock_state;

extern mock_state mock;

/* Puts the mock, under watch_driver()'s layer, in place of the machine's drivers. */
void install_mock(void);

/* ---- For the mock's own files ---- */

/* Check's own assertions allocate even when they pass, which a fault could strike. */
#define REQUIRE(condition) \
    ((condition) ? (void)0 : ck_abort_msg("the mock requires %s", #condition))

__typeof__(clGetPlatformIDs) GetPlatformIDs;
__typeof__(clGetDeviceIDs) GetDeviceIDs;
__typeof__(clGetPlatformInfo) GetPlatformInfo;
__typeof__(clGetDeviceInfo) GetDeviceInfo;
cl_device_id mock_device(void);

/* Ends any clGet...Info call. */
cl_int mock_answer(const void *value, size_t bytes, size_t room, void *to, size_t *written);
#define MOCK_ANSWER(type, value) \
    mock_answer((void *)&(type){value}, sizeof(type), room, to, written)
#define MOCK_ANSWER_TEXT(text) mock_answer(text, strlen(text) + 1, room, to, written)

/* `memory` is the one buffer that holds a, b and c. */
void mock_multiply(const void *arguments, void *memory);
/* The same for q, k, v and out. */
void mock_attend(const void *arguments, void *memory);
/* And for the backward pass, whose second kernel reads what its first was given. */
void mock_find_statistics(const void *arguments);
void mock_differentiate(const void *arguments, void *memory);
/* Taylor attention's kernels. Only the scan is told where k_cross_mm's d_out lies. */
void mock_scan_taylor_state(const void *arguments);
void mock_run_taylor(const void *arguments, bool makes_factors, portile_dtype dtype, void *memory);
void mock_copy_vector(const void *arguments, const void *from, void *to);

#endif
