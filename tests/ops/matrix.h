/* A call's tensors as the references see them: each is a batch of matrices, with any blocks spread
 * out and any trans_ flag applied. A sparse one has the batch axes (Z, H). */
#ifndef OPS_MATRIX_H
#define OPS_MATRIX_H

#include "record.h"
#include "tests/sweep/numbers.h"

#define OP_ABSENT (-1)

/* Takes the block, heads, rows and cols from `pattern`. `mask` has as many heads, or else one.
 * False if the host is out of memory. Needs op_pattern_free() even then. */
bool op_pattern_fill(op_pattern *pattern, const uint8_t *mask, int64_t mask_heads);
void op_pattern_free(op_pattern *pattern);

typedef struct op_shape {
    bool given;
    int rank;
    int64_t sizes[PORTILE_MAX_RANK];
} op_shape;

int64_t op_shape_count(const op_shape *shape);
int64_t op_elements(const portile_tensor *view);

/* The record's flags, and those of a vector, which is one row, or of a scalar. */
unsigned op_storage(const op_call *call, int tensor);
op_shape op_batch(const op_call *call, int tensor);

/* Each matrix of the batch `own` serves several of `whole`, if it broadcasts or has grouped heads.
 * This gives the number in `whole` of one of those that the matrix number `batch` serves. */
int64_t op_served(const op_shape *whole, const op_shape *own, int64_t batch, int64_t which);

typedef struct op_matrix {
    op_contents contents;
    portile_dtype dtype;
    int64_t rows, cols;
    int64_t offset, row_stride, col_stride; /* a stride is 0 along a length of 1, to broadcast */
    /* Only if it is sparse: */
    int block;
    const int64_t *number; /* its head's part of the pattern's */
    int64_t number_row_stride, number_col_stride, block_stride;
} op_matrix;

/* The matrix of `tensor` that serves number `batch` in the batch of the tensor `whole`. */
op_matrix op_matrix_of(const op_call *call, int tensor, int whole, int64_t batch);
op_matrix op_transpose(op_matrix matrix);

/* An element's offset in its buffer, or OP_ABSENT. */
static inline int64_t op_locate(const op_matrix *matrix, int64_t row, int64_t col)
{
    if (!matrix->block)
        return matrix->offset + row * matrix->row_stride + col * matrix->col_stride;
    const int shift = __builtin_ctz((unsigned)matrix->block);
    const int64_t number = matrix->number[(row >> shift) * matrix->number_row_stride +
                                          (col >> shift) * matrix->number_col_stride];
    if (number == OP_ABSENT)
        return OP_ABSENT;
    return matrix->offset + number * matrix->block_stride +
           (row & (matrix->block - 1)) * matrix->row_stride +
           (col & (matrix->block - 1)) * matrix->col_stride;
}

/* A stored element as it was before the call. */
static inline double op_read(const op_matrix *matrix, int64_t row, int64_t col)
{
    const int64_t offset = op_locate(matrix, row, col);
    const int64_t period = matrix->contents.period;
    return sweep_load(matrix->dtype, matrix->contents.data, period ? offset % period : offset);
}

/* For `flops`: one for each element of the first output. */
double op_count_outputs(const op_call *call);

#endif
