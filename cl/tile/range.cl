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

INLINE void widen_by_four(range *r, float4 four)
{
    widen_range(r, four.x);
    widen_range(r, four.y);
    widen_range(r, four.z);
    widen_range(r, four.w);
}

INLINE void widen_by_sixteen(range *r, float16 sixteen)
{
    widen_by_four(r, sixteen.s0123);
    widen_by_four(r, sixteen.s4567);
    widen_by_four(r, sixteen.s89ab);
    widen_by_four(r, sixteen.scdef);
}

INLINE range range_of_sixteen(float16 values)
{
    range found = EMPTY_RANGE;
    widen_by_sixteen(&found, values);
    return found;
}

/* Inf if there is none. */
INLINE float least_of(range r)
{
    return as_float(min(r.least_key / 2 + 1, as_uint(INFINITY)));
}

/* NaN where x isn't finite. The product is quicker, but Mesa's compiler folds it to 0. */
#if ON_NVIDIA
#define ZERO_OR_NAN(x) ((x) * 0)
#else
#define ZERO_OR_NAN(x) (isfinite(x) ? 0.0f : NAN)
#endif

INLINE bool has_non_finite(const float *values, int count)
{
    float zero_or_nan = 0;
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++)
        zero_or_nan =
            ON_NVIDIA ? fma(values[i], 0.0f, zero_or_nan) : ZERO_OR_NAN(values[i]) + zero_or_nan;
    return isnan(zero_or_nan);
}

/* These use the word at `shared`, which must be idle, and are done with it when they return. */
INLINE uint largest_in_group(uint own, __local uint *shared)
{
    if (get_local_id(0) == 0)
        *shared = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_max(shared, own);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint largest = *shared;
    barrier(CLK_LOCAL_MEM_FENCE);
    return largest;
}

INLINE range join_ranges(range own, __local uint *shared)
{
    return (range){~largest_in_group(~own.least_key, shared),
                   as_float(largest_in_group(as_uint(own.largest), shared))};
}
