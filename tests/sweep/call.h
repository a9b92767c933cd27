/* A small valid call of any operation, as plain data that a test can alter before making it. */
#ifndef SWEEP_CALL_H
#define SWEEP_CALL_H

#include <portile/portile.h>

#include <stdbool.h>

typedef enum sweep_function {
    CALL_ADD,
    CALL_COPY,
    CALL_MATMUL,
    CALL_K_CROSS_MM,
    CALL_BLOCKSPARSE,
    CALL_COUNT
} sweep_function;

/* Every buffer holds this many f32 elements. */
enum { CALL_BUFFER_ELEMENTS = 16384 };

typedef struct sweep_call {
    sweep_function function;
    portile_device *device;
    portile_tensor a, b, c; /* also k, v and out */
    portile_layout *layout;
    portile_blocksparse_mode mode;
    struct {
        union {
            portile_elementwise_options elementwise; /* every one starts with these fields */
            portile_matmul_options matmul;
            portile_k_cross_mm_options k_cross_mm;
            portile_blocksparse_matmul_options blocksparse;
        };
        unsigned char later_fields[16];
    } options;
    portile_buffer *owned[3];
} sweep_call;

/* All are f32. a holds ones and b twos, and c is filled with CALL_UNTOUCHED.
 *     add, copy     (2, 6, 10)
 *     matmul        (2, 6, 7) by (2, 7, 10)
 *     k_cross_mm    k (2, 7, 4) and v (2, 7, 10)
 *     block-sparse  dds, (1, 1, 6, 128) by a full layout of 4 x 2 blocks of 32
 * The call needs sweep_call_free() even after a failure. */
portile_status sweep_call_prepare(portile_device *device, sweep_function function,
                                  sweep_call *call);
void sweep_call_free(sweep_call *call);

#define CALL_UNTOUCHED (-7.0f)

portile_status sweep_call_make(const sweep_call *call);

/* Whether the buffer that was made for c holds the unaltered call's result, or no result. */
bool sweep_call_has_result(const sweep_call *call);
bool sweep_call_wrote_nothing(const sweep_call *call);

/* The function's name, and that of its tensor number 0, 1 or 2. */
const char *sweep_function_name(sweep_function function);
const char *sweep_argument_name(sweep_function function, int tensor);

#endif
