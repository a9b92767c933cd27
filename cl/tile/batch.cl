#pragma once

#include "cl/tile/elements.cl"

/* The distance to matrix number `index` along a batch axis. On the first axis, the heads of a group
 * share a matrix. An operation that has no groups may save the division with UNGROUPED_HEADS. */
INLINE long along_batch_axis(const ptl_cl_matrix *x, int axis, ordinal index)
{
#ifndef UNGROUPED_HEADS
    if (axis == 0 && x->head_group > 1)
        index /= (ordinal)x->head_group;
#endif
    return (long)index * x->batch_strides[axis];
}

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
        origins += (long4)(along_batch_axis(x, axis, index), along_batch_axis(y, axis, index),
                           along_batch_axis(z, axis, index), along_batch_axis(w, axis, index));
    }
    return origins;
}
