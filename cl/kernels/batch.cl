/* Where the matrices of a batch start. */

typedef struct batch_index {
    long digits[PTL_CL_BATCH_RANK];
} batch_index;

INLINE batch_index split_batch(const ptl_cl_batch *batch, ordinal number)
{
    batch_index index;
    UNROLL
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        index.digits[axis] = number;
        if (axis + 1 < batch->rank)
            index.digits[axis] = take_digit(&number, batch->shape[axis]);
    }
    return index;
}

INLINE long origin_in_batch(const ptl_cl_batch *batch, const batch_index *index,
                            const ptl_cl_matrix *x)
{
    long origin = x->offset;
    UNROLL
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        if (axis < batch->rank)
            origin += index->digits[axis] * x->batch_strides[axis];
    }
    return origin;
}
