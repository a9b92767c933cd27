#include "problem.h"

static int64_t offset_of(int rank, const int64_t *shape, const ptl_matrix *matrix, int64_t batch)
{
    int64_t offset = matrix->offset;
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t index = batch % shape[axis];
        batch /= shape[axis];
        if (axis == rank - 1)
            index /= matrix->head_group;
        offset += index * matrix->batch_strides[axis];
    }
    return offset;
}

int64_t ptl_batch_offset(const ptl_gemm *gemm, const ptl_matrix *matrix, int64_t batch)
{
    return offset_of(gemm->batch_rank, gemm->batch_shape, matrix, batch);
}

int64_t ptl_offset_in_batch(const ptl_batch *batch, const ptl_matrix *matrix, int64_t index)
{
    return offset_of(batch->rank, batch->shape, matrix, index);
}

ptl_matrix ptl_matrix_transposed(const ptl_matrix *matrix)
{
    ptl_matrix result = *matrix;
    result.row_stride = matrix->col_stride;
    result.col_stride = matrix->row_stride;
    result.by_row = matrix->by_col;
    result.by_col = matrix->by_row;
    return result;
}

void ptl_gemm_transpose(ptl_gemm *gemm)
{
    const ptl_matrix a = ptl_matrix_transposed(&gemm->b);
    const int64_t m = gemm->n;
    gemm->b = ptl_matrix_transposed(&gemm->a);
    gemm->a = a;
    gemm->c = ptl_matrix_transposed(&gemm->c);
    gemm->bias = ptl_matrix_transposed(&gemm->bias);
    gemm->n = gemm->m;
    gemm->m = m;
}
