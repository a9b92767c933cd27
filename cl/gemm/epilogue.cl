/* Store: what becomes of finished sums. A stored block and a split-K partial differ from a view
 * only in the offsets that the schedule gives. */
#pragma once

#include "cl/gemm/arguments.h"
#include "cl/tile/elements.cl"

/* Scales the first `count` of four sums that follow each other along c's major axis, and rounds
 * them once. */
INLINE void apply_epilogue(const ptl_cl_gemm *p, __global void *c, long offset, int count,
                           float4 acc)
{
    const long stride = p->c.inner_major ? p->c.inner_stride : p->c.outer_stride;
    const bool is_quad = count >= 4 && p->c.vector_width >= 4;
    float4 values = p->alpha * acc;
    if (p->beta != 0) {
        const uint4 old = is_quad ? load_quad(p->c_dtype, c, offset)
                                  : load_strided(p->c_dtype, c, offset, stride, count);
        values += p->beta * to_floats(p->c_dtype, old);
    }
    const uint4 bits = to_bits(p->c_dtype, values);
    if (is_quad)
        store_quad(p->c_dtype, c, offset, bits);
    else
        store_strided(p->c_dtype, c, offset, stride, count, bits);
}
