/* The least and the largest magnitude among some values, which tell whether they can be split.
 * Zeros count for neither, nor does NaN, which passes through any split as it should. */
#pragma once

#include "cl/tile/elements.cl"

typedef struct range {
    uint least_key; /* grows with the magnitude, but is largest for zero */
    float largest;
} range;

#define EMPTY_RANGE ((range){UINT_MAX, 0})

/* Below this, the last bits of a value would be subnormal by themselves. */
#define SMALLEST_SPLIT 0x1p-102f

INLINE float power_of_two(int exponent)
{
    return as_float((exponent + 127) << 23);
}

INLINE void widen_range(range *r, float value)
{
    r->least_key = min(r->least_key, 2 * as_uint(value) - 1);
    r->largest = fmax(r->largest, fabs(value));
}

/* Inf if there is none. */
INLINE float least_of(range r)
{
    return as_float(min(r.least_key / 2 + 1, as_uint(INFINITY)));
}

/* The range of the whole work-group. Uses two words of `shared`, which must be idle, and is done
 * with them when it returns. */
INLINE range join_ranges(range own, __local uint *shared)
{
    if (get_local_id(0) < 2)
        shared[get_local_id(0)] = get_local_id(0) ? 0 : UINT_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_min(shared, own.least_key);
    atomic_max(shared + 1, as_uint(own.largest));
    barrier(CLK_LOCAL_MEM_FENCE);
    const range all = {shared[0], as_float(shared[1])};
    barrier(CLK_LOCAL_MEM_FENCE);
    return all;
}
