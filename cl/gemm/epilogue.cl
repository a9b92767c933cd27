/* The epilogue: what becomes of finished accumulators. A stored block and a split-K partial differ
 * from a view only in the offsets that the schedule gives.
 *
 * Only a program with IS_FUSED has any code for a bias or an activation. */
#pragma once

#include "cl/gemm/activation.cl"
#include "cl/gemm/arguments.h"
#include "cl/tile/epilogue.cl"

/* A program that writes the activation out for each accumulator takes it as a constant. */
#ifdef ACTIVATION
#define ACTIVATION_OF(p) ACTIVATION
#else
#define ACTIVATION_OF(p) (p)->activation
#endif

/* Where the bias of one matrix of the batch starts. */
INLINE long find_bias(const ptl_cl_gemm *p, ordinal batch)
{
    if (!IS_FUSED)
        return 0;
    long origin = p->bias.offset;
    UNROLL
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        if (axis < p->batch_rank)
            origin += (long)take_digit(&batch, p->batch_shape[axis]) * p->bias.batch_strides[axis];
    }
    return origin;
}

/* The first `count` of four neighbours in a row. They stay bits, so that nothing waits for them. */
INLINE uint4 load_bias(const ptl_cl_gemm *p, const __global void *bias, long origin, long row,
                       long col, int count)
{
    if (!IS_FUSED || !p->bias_dtype)
        return 0;
    const long offset = origin + row * p->bias.outer_stride + col * p->bias.inner_stride;
    return count >= 4 && p->bias.vector_width >= 4
               ? load_quad(p->bias_dtype, bias, offset)
               : load_strided(p->bias_dtype, bias, offset, p->bias.inner_stride, count);
}

/* Finishes the first `count` of four accumulators that follow each other along c's major axis, and
 * rounds them once. */
INLINE void apply_epilogue(const ptl_cl_gemm *p, float alpha, __global void *c, long offset,
                           int count, float4 acc, uint4 bias)
{
#if IS_FUSED
    const float4 values = activate(ACTIVATION_OF(p), p->c_dtype != PTL_CL_F32,
                                   alpha * acc + to_floats(p->bias_dtype, bias));
#else
    const float4 values = alpha * acc;
#endif
    store_results(&p->c, p->c_dtype, c, offset, count, values, p->beta);
}
