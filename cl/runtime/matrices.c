#include "matrices.h"

_Static_assert(PTL_CL_F32 == PORTILE_F32 && PTL_CL_F16 == PORTILE_F16 &&
                   PTL_CL_BF16 == PORTILE_BF16 && PTL_CL_BOOL == PORTILE_BOOL &&
                   PTL_CL_BATCH_RANK == PTL_MAX_BATCH_RANK,
               "the kernels' constants must match the host's");

int ptl_cl_aligned_width(const ptl_memory *memory, portile_dtype dtype, int64_t offset,
                         uint64_t strides, int most)
{
    /* A driver may use host memory in place or copy it, so both alignments count. */
    const uint64_t bits = memory->origin / (unsigned)ptl_dtype_size(dtype) | (uint64_t)offset |
                          strides | (unsigned)most;
    return 1 << __builtin_ctzll(bits);
}

ptl_cl_batch ptl_cl_describe_batch(const ptl_batch *batch)
{
    ptl_cl_batch described = {.rank = batch->rank};
    for (int axis = 0; axis < batch->rank; axis++)
        described.shape[axis] = batch->shape[batch->rank - 1 - axis];
    return described;
}

ptl_cl_matrix ptl_cl_describe_matrix(int batch_rank, const ptl_matrix *x, uint64_t strides,
                                     int most)
{
    ptl_cl_matrix matrix = {.offset = x->offset,
                            .outer_stride = x->row_stride,
                            .inner_stride = x->col_stride,
                            .block_stride = x->block_stride,
                            .head_group = x->head_group,
                            .vector_width = 1};
    strides |= (uint64_t)x->block_stride;
    for (int axis = 0; axis < batch_rank; axis++) {
        matrix.batch_strides[axis] = x->batch_strides[batch_rank - 1 - axis];
        strides |= (uint64_t)matrix.batch_strides[axis];
    }
    if (most > 1)
        matrix.vector_width = ptl_cl_aligned_width(x->memory, x->dtype, x->offset, strides, most);
    return matrix;
}

ptl_cl_matrix ptl_cl_describe_rows(const ptl_batch *batch, const ptl_matrix *x, int64_t cols)
{
    return ptl_cl_describe_matrix(batch->rank, x, (uint64_t)(x->row_stride | cols),
                                  x->col_stride == 1 ? 8 : 1);
}
