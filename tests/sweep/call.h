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
    CALL_BLOCKSPARSE_BACKWARD,
    CALL_SOFTMAX,
    CALL_SOFTMAX_BACKWARD,
    CALL_SPARSE_SOFTMAX,
    CALL_SPARSE_SOFTMAX_BACKWARD,
    CALL_TAYLOR,
    CALL_COUNT
} sweep_function;

/* Every buffer holds this many f32 elements. */
enum { CALL_BUFFER_ELEMENTS = 16384, CALL_TENSORS = 5 };

typedef struct sweep_call {
    sweep_function function;
    portile_blocksparse_mode mode;
    portile_device *device;
    portile_tensor a, b, c, d, e; /* c and e are outputs; sweep_argument_name() tells the rest */
    portile_layout *layout;
    struct {
        union {
            portile_elementwise_options elementwise; /* every one starts with these fields */
            portile_matmul_options matmul;
            portile_k_cross_mm_options k_cross_mm;
            portile_blocksparse_matmul_options blocksparse;
            portile_softmax_options softmax;
            portile_taylor_attention_options taylor;
        };
        unsigned char later_fields[16];
    } options;
    portile_buffer *owned[CALL_TENSORS];
} sweep_call;

/* All are f32. a holds ones, b twos and d threes, and the outputs are filled with CALL_UNTOUCHED.
 *     add, copy     (2, 6, 10)
 *     matmul        (2, 6, 7) by (2, 7, 10)
 *     k_cross_mm    k (2, 7, 4) and v (2, 7, 10)
 *     block-sparse  dds, (1, 1, 6, 128) by a full layout of 4 x 2 blocks of 32
 *     softmax       (2, 6, 10) with relative logits, or that layout's blocks without
 *     Taylor        q (2, 6, 4), k (2, 7, 4) and v (2, 7, 10)
 * The call needs sweep_call_free() even after a failure. */
portile_status sweep_call_prepare(portile_device *device, sweep_function function,
                                  sweep_call *call);
void sweep_call_free(sweep_call *call);

#define CALL_UNTOUCHED (-7.0f)

portile_status sweep_call_make(const sweep_call *call);

/* Whether the buffers that were made for the outputs hold the unaltered call's result, or no
 * result. */
bool sweep_call_has_result(const sweep_call *call);
bool sweep_call_wrote_nothing(const sweep_call *call);

/* The function's name, and that of its tensor number 0 (a) to 4 (e), or "" if it has none. */
const char *sweep_function_name(sweep_function function);
const char *sweep_argument_name(sweep_function function, int tensor);

#endif
