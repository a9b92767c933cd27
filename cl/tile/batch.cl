#pragma once

#include "cl/tile/elements.cl"

/* Where four matrices start, for one number in their batch. */
INLINE long4 origins_in_batch(const ptl_cl_batch *batch, ordinal number, const ptl_cl_matrix *x,
                              const ptl_cl_matrix *y, const ptl_cl_matrix *z,
                              const ptl_cl_matrix *w)
{
    long4 origins = (long4)(x->offset, y->offset, z->offset, w->offset);
    UNROLL_ON_GPU
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        if (axis >= batch->rank)
            break;
        const long index =
            axis + 1 < batch->rank ? take_digit(&number, batch->shape[axis]) : number;
        origins += index * (long4)(x->batch_strides[axis], y->batch_strides[axis],
                                   z->batch_strides[axis], w->batch_strides[axis]);
    }
    return origins;
}
