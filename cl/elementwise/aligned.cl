/* add and mul on a GPU, where every row is made of aligned chunks of 16 bytes. A work-item has one
 * chunk of four rows. With no other path, few registers suffice, and more loads are in flight. */
#pragma once

#include "cl/elementwise/shares.cl"

INLINE __global uint4 *chunk_at(const __global void *data, int dtype, long offset)
{
    return (__global uint4 *)((__global char *)data + offset * (dtype == PTL_CL_F32 ? 4 : 2));
}

INLINE uint4 combine_chunks(const ptl_cl_elementwise *p, int dtype, uint4 a, uint4 b)
{
    const int kind = p->kind == PTL_CL_ADD ? PTL_CL_ADD : PTL_CL_MUL;
    if (dtype == PTL_CL_F32)
        return combine(p, kind, dtype, dtype, a, b);
    return combine(p, kind, dtype, dtype, a & 0xffff, b & 0xffff) |
           combine(p, kind, dtype, dtype, a >> 16, b >> 16) << 16;
}

INLINE void combine_share(const ptl_cl_elementwise *p, int dtype, share s, const __global void *a,
                          const __global void *b, __global void *out)
{
    const int rows = s.col < p->cols ? left_of(s.row, p->rows - (s.col >= p->last_row_cols), 4) : 0;
    const long a_at = place(&p->a, s.a_plane, s.row, s.col);
    const long b_at = place(&p->b, s.b_plane, s.row, s.col);
    const long out_at = place(&p->out, s.out_plane, s.row, s.col);
    uint4 x[4] = {0}, y[4] = {0};
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (i < rows)
            x[i] = *chunk_at(a, dtype, a_at + i * p->a.down_stride);
        if (i < rows && p->has_b)
            y[i] = *chunk_at(b, dtype, b_at + i * p->b.down_stride);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (i < rows)
            *chunk_at(out, dtype, out_at + i * p->out.down_stride) =
                combine_chunks(p, dtype, x[i], y[i]);
    }
}

KERNEL void combine_aligned(const ptl_cl_elementwise p, const __global void *a,
                            const __global void *b, __global void *out)
{
    share own;
    if (!find_share(&p, &own))
        return;
    if (p.a.dtype == PTL_CL_F32)
        combine_share(&p, PTL_CL_F32, own, a, b, out);
    else if (p.a.dtype == PTL_CL_F16)
        combine_share(&p, PTL_CL_F16, own, a, b, out);
    else
        combine_share(&p, PTL_CL_BF16, own, a, b, out);
}
