/* Where Taylor attention's states lie, and their sum, which doesn't depend on their inner order. */
#pragma once

#include "cl/taylor/arguments.h"

#define UNGROUPED_HEADS
#include "cl/tile/batch.cl"

#define STRIP PTL_CL_STRIP_COLS
#define ITEM ((int)get_local_id(0))

/* One strip of one matrix. */
typedef struct strip {
    long q, k, v, out;
    int cols;
    __global float *states;
} strip;

INLINE long state_floats(const ptl_cl_taylor *p)
{
    return p->features * (STRIP + 1);
}

INLINE strip find_strip(const ptl_cl_taylor *p, ordinal in_round, __global float *workspace)
{
    ordinal batch = p->first_strip + in_round;
    const long col = take_digit(&batch, p->strips_across) * STRIP;
    const long4 origins = origins_in_batch(&p->batch, batch, &p->q, &p->k, &p->v, &p->out);
    const strip b = {origins.x,
                     origins.y,
                     origins.z + col * p->v.inner_stride,
                     origins.w + col * p->out.inner_stride,
                     left_of(col, p->cols, STRIP),
                     workspace + in_round * (p->segments + 1) * state_floats(p)};
    return b;
}

#if FOR_KEYS
/* An item adds up one element of a strip's states. If causal, each segment's state becomes the sum
 * of those before it. */
KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void add_states(const ptl_cl_taylor p,
                                                                          __global float *workspace)
{
    enum { AT_ONCE = 16 };
    const long stride = state_floats(&p);
    ordinal in_round = (p.first_group + get_group_id(0)) * ITEMS + ITEM;
    const long element = take_digit(&in_round, stride);
    if (in_round >= p.strips)
        return;
    __global float *total = workspace + in_round * (p.segments + 1) * stride + element;
    float sum = p.first_segment > 0 ? *total : 0;
    for (long first = 1; first <= p.segments; first += AT_ONCE) {
        const int count = left_of(first, p.segments + 1, AT_ONCE);
        __global float *states = total + first * stride;
        float parts[AT_ONCE];
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE; i++)
            parts[i] = i < count ? states[i * stride] : 0;
        UNROLL_ON_GPU
        for (int i = 0; i < AT_ONCE; i++) {
            if (p.is_causal && i < count)
                states[i * stride] = sum;
            sum += parts[i];
        }
    }
    *total = sum;
}
#endif
