/* A call of any operation, drawn from a fuzzer's input. Its shapes agree until a few fields are
 * overwritten, as random ones would seldom get past the first check. */
#ifndef FUZZ_DRAFT_H
#define FUZZ_DRAFT_H

#include "fuzz.h"
#include "tests/ops/example.h"

/* Gives the call no buffers yet. It needs sweep_call_free(). */
void draft_call(fuzz_input *input, portile_device *device, op_call *call);

/* Overwrites a few fields of the tensors. */
void draft_spoil(fuzz_input *input, op_call *call);

/* That of the axes that a tensor has room for, whatever its rank says. */
fuzz_reach reach_of(const portile_tensor *tensor);

/* What a record's `draft` works with. The type, the batch and three lengths are drawn already. */
typedef struct drafter {
    fuzz_input *input;
    op_call *call;
    portile_dtype dtype;
    int batch_rank;
    int64_t batch[PORTILE_MAX_RANK];
    int64_t m, n, k;
    /* draft_layout() sets these, and replaces the batch. */
    int block;
    int64_t blocks, layout_rows, layout_cols;
} drafter;

bool draft_is_rare(drafter *d);
float draft_scale(drafter *d);
void draft_layout(drafter *d);

/* These give the call a tensor. The last takes the type and shape that it already has. */
void draft_matrices(drafter *d, int tensor, int64_t rows, int64_t cols);
void draft_blocks(drafter *d, int tensor);
void draft_strides(drafter *d, int tensor);

#endif
