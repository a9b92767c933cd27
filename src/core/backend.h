/* The dispatch table, which each back end fills in. A back end includes nothing from src/ but this
 * folder. Every entry may be called from several threads at once, and reports a failure through
 * ptl_fail(). */
#ifndef PTL_BACKEND_H
#define PTL_BACKEND_H

#include "attention.h"
#include "norm.h"
#include "problem.h"
#include "rotary.h"
#include "take.h"
#include "taylor.h"
#include "tile.h"

/* The operations on rows. src/meson.build reads this list, to find their files by name. */
#define PTL_FOR_EACH_ROW_ENTRY(X) X(norm) X(rotary) X(take)

/* The operations' entries. X(NAME) takes the problem ptl_NAME, and is filled with ptl_cpu_NAME() or
 * ptl_cl_run_NAME(). Each names its kernel through ptl_note_kernel(). */
#define PTL_FOR_EACH_ENTRY(X) \
    X(elementwise)            \
    X(gemm)                   \
    X(softmax)                \
    X(taylor)                 \
    X(taylor_backward)        \
    X(k_cross_backward)       \
    X(attention)              \
    X(attention_backward)     \
    X(merge_attention)        \
    PTL_FOR_EACH_ROW_ENTRY(X)

#define PTL_DECLARE_ENTRY(function, name) \
    portile_status function(void *state, const ptl_##name *problem, const portile_cl_events *events)

/* Device options with their defaults filled in. */
typedef struct ptl_settings {
    int threads; /* 0: as many as the process may use */
    int64_t workspace_bytes;
    const char *unit_cap; /* one of the back end's unit_names, or NULL for no cap */
} ptl_settings;

typedef struct ptl_backend {
    /* Every unit that this back end knows, plainest first, ending in NULL. */
    const char *const *unit_names;

    int (*count)(void);
    /* Why count() left devices out, with "; " before each reason. May be NULL. */
    const char *(*omissions)(void);
    /* Fills all of `info` but size and units. A higher `merit` makes a better default GPU. */
    portile_status (*describe)(int index, portile_device_info *info, double *merit);
    /* Fills all of `info` but size. */
    portile_status (*open)(int index, const ptl_settings *settings, portile_device_info *info,
                           void **device);
    void (*close)(void *device);
    portile_status (*wait)(void *device);
    /* The pool has both of its functions or neither. NULL unless is_host. */
    void (*set_thread_pool)(void *device, const portile_thread_pool *pool);

    /* Fails if the device takes no more work. NULL if is_host. */
    portile_status (*require_usable)(const void *device);
    /* `bytes` may be 0, and is at most the device's max_buffer_bytes. */
    portile_status (*allocate)(void *device, int64_t bytes, ptl_memory *memory);
    /* Not called for borrowed memory. The device may be closed by then. */
    void (*release)(ptl_memory *memory);
    portile_status (*write)(void *device, const ptl_memory *memory, int64_t byte_offset,
                            const void *data, int64_t bytes);
    portile_status (*read)(void *device, const ptl_memory *memory, int64_t byte_offset, void *data,
                           int64_t bytes);
    /* Handles are host pointers, calls finish before they return, and `events` is always NULL. */
    bool is_host;

#define X(name) PTL_DECLARE_ENTRY((*(name)), name);
    PTL_FOR_EACH_ENTRY(X)
#undef X
    /* An operation with an empty result, which still honours its events. NULL if is_host. */
    portile_status (*skip)(void *device, const portile_cl_events *events);
    /* A blocking copy between a view and `bytes` of packed host data, at most workspace_bytes.
     * The side whose memory is NULL stands for the data. NULL if is_host. */
    portile_status (*transfer)(void *device, const ptl_elementwise *copy, void *data,
                               int64_t bytes);
    /* Frees a ptl_pattern's tables. NULL if the back end makes none. */
    void (*release_tables)(void *device, void *tables);

    /* See hooks.h. */
    int (*list_tiles)(void *device, ptl_tile *tiles, int capacity);
    void (*force)(void *device, const ptl_forced *forced);
} ptl_backend;

#endif
