/* What the files of the four softmaxes share. */
#ifndef OPS_SOFTMAX_H
#define OPS_SOFTMAX_H

#include "matrix.h"

/* The tensors, forward and backward. */
enum { SOFTMAX_A, SOFTMAX_OUT, SOFTMAX_REL };
enum { SOFTMAX_Y, SOFTMAX_D_OUT, SOFTMAX_D_A, SOFTMAX_D_REL };

/* One row from its logits. A masked logit is -Inf. A row with no other gives `if_all_masked`. */
void softmax_of_row(const double *logits, int64_t count, double if_all_masked, op_exact *exact);

/* Lists the stored columns of row `m`, and counts those before the causal mask and all of them. */
typedef struct softmax_columns {
    int64_t *listed;
    int64_t visible, stored;
} softmax_columns;

void softmax_find_columns(const op_call *call, const op_matrix *result, int64_t m,
                          softmax_columns *columns);

bool softmax_reference(const op_call *call, const op_region *region, op_exact *exact);
bool softmax_backward_reference(const op_call *call, const op_region *region, op_exact *exact);

#endif
