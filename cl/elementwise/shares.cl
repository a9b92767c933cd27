/* Where a work-item's elements lie, and what becomes of them. */
#pragma once

#include "cl/elementwise/arguments.h"
#include "cl/tile/elements.cl"

typedef struct share {
    long row, col;
    long a_plane, b_plane, out_plane;
} share;

/* False for a work-item that has none. */
INLINE bool find_share(const ptl_cl_elementwise *p, share *s)
{
    const int item = (int)get_global_id(0) & ((1 << p->patch_shift) - 1);
    const int width_shift = p->patch_width_shift;
    ordinal rest = p->first_patch + (get_global_id(0) >> p->patch_shift);
    if (rest >= p->end_patch)
        return false;
    const long across = p->patches_across > 1 ? take_digit(&rest, p->patches_across) : 0;
    const long down = p->plane_rank > 0 ? take_digit(&rest, p->patches_down) : rest;
    s->col = ((across << width_shift) + (item & ((1 << width_shift) - 1))) * 4 * p->run;
    s->row = ((down << (p->patch_shift - width_shift)) + (item >> width_shift)) * 4;
    if (s->row >= p->rows)
        return false;

    s->a_plane = s->b_plane = s->out_plane = 0;
    UNROLL
    for (int axis = 0; axis < PTL_CL_BATCH_RANK && axis < p->plane_rank; axis++) {
        const long index = take_digit(&rest, p->plane_shape[axis]);
        s->a_plane += index * p->a.plane_strides[axis];
        s->b_plane += index * p->b.plane_strides[axis];
        s->out_plane += index * p->out.plane_strides[axis];
    }
    return true;
}

/* f32 has over twice the digits of a 16-bit type, so a sum or a product of two that is rounded
 * twice is still right. */
INLINE uint4 combine(const ptl_cl_elementwise *p, int kind, int in_dtype, int out_dtype, uint4 a,
                     uint4 b)
{
    if (kind == PTL_CL_COPY)
        return in_dtype == out_dtype ? a : to_bits(out_dtype, to_floats(in_dtype, a));
    const float4 x = to_floats(in_dtype, a);
    const float4 y = p->has_b ? to_floats(in_dtype, b) : (float4)p->number;
    return to_bits(in_dtype, kind == PTL_CL_ADD ? x + y : x * y);
}

INLINE long place(const ptl_cl_array *x, long plane, long row, long col)
{
    return x->offset + plane + row * x->down_stride + col * x->across_stride;
}
