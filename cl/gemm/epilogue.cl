/* The epilogue: what becomes of finished accumulators. A stored block and a split-K partial differ
 * from a view only in the offsets that the schedule gives. */
#pragma once

#include "cl/gemm/arguments.h"
#include "cl/tile/epilogue.cl"

/* Scales the first `count` of four accumulators that follow each other along c's major axis, and
 * rounds them once. */
INLINE void apply_epilogue(const ptl_cl_gemm *p, float alpha, __global void *c, long offset,
                           int count, float4 acc)
{
    store_results(&p->c, p->c_dtype, c, offset, count, alpha * acc, p->beta);
}
