/* Leaves the traces that taylor_marks.h describes, once scan.cl has written the caller's state.
 * A work-item has some keys' column of v or of k, and reads it only if its sum is 0. */
#pragma once

#include "cl/taylor/features.cl"
#include "src/core/taylor_marks.h"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

INLINE bool has_tiny_element(const ptl_cl_taylor *p, const __global void *data, long origin,
                             long stride, const __global uchar *mask, long first_key)
{
    const bool has_mask = p->terms.weighing == PTL_CL_BY_MASK;
    int found = 0;
    NO_UNROLL
    for (long key = first_key; key < min(first_key + PTL_CL_TRACED_KEYS, p->terms.count);
         key += 4) {
        const int count = left_of(key, p->terms.count, 4);
        const float4 x = fabs(to_floats(
            p->dtype, load_strided(p->dtype, data, origin + key * stride, stride, count)));
        const float sizes[] = {x.x, x.y, x.z, x.w};
        UNROLL
        for (int i = 0; i < 4; i++)
            found |= ptl_taylor_is_tiny(sizes[i]) &&
                     (!has_mask || mask[(key + i) * p->terms.mask.inner_stride]);
    }
    return found;
}

KERNEL void leave_traces(const ptl_cl_taylor p, const __global void *k, const __global void *v,
                         const __global uchar *mask, __global uint *state)
{
    ordinal matrix = (p.first_group + get_group_id(0)) * get_local_size(0) + ITEM;
    const long col = take_digit(&matrix, p.cols + (p.exports_last_col ? p.width : 0));
    const long part = take_digit(&matrix, (p.terms.count - 1) / PTL_CL_TRACED_KEYS + 1);
    if (matrix >= p.matrices)
        return;
    const long4 origins =
        origins_in_batch(&p.batch, (p.first_matrix + matrix) * p.sharers, &p.terms.factors,
                         &p.terms.values, &p.terms.mask, &p.out);
    const bool is_of_values = col < p.cols;
    const int factor = is_of_values ? 0 : col - p.cols + 1;
    __global uint *sum = state + origins.w + (triangle(factor) + factor) * p.out.outer_stride +
                         (is_of_values ? col : p.last_col) * p.out.inner_stride;
    /* Other parts may be leaving the same trace. */
    if (atomic_or(sum, 0) << 1 != 0)
        return;
    const long origin = is_of_values ? origins.y + col * p.terms.values.inner_stride
                                     : origins.x + (factor - 1) * p.terms.factors.inner_stride;
    const long stride = is_of_values ? p.terms.values.outer_stride : p.terms.factors.outer_stride;
    if (has_tiny_element(&p, is_of_values ? v : k, origin, stride, mask + origins.z,
                         part * PTL_CL_TRACED_KEYS))
        atomic_xchg(sum, as_uint(ptl_taylor_trace(is_of_values, p.keeps_subnormals)));
}
