/* Sums and maxima along a line on a CPU device. */
#pragma once

#include "cl/rows/cpu_lines.cl"
#include "cl/rows/long_sum.cl"

/* A plain sum over this many columns is still accurate. */
#define BLOCK_COLS (32 * WIDTH)

INLINE float sum_of_lanes(float16 lanes)
{
    const float8 eight = lanes.lo + lanes.hi;
    const float4 four = eight.lo + eight.hi;
    return (four.x + four.z) + (four.y + four.w);
}

/* A NaN in `a` is passed over. */
INLINE float16 larger(float16 a, float16 b)
{
    return a > b ? a : b;
}

INLINE float largest_lane(float16 lanes)
{
    const float8 eight = lanes.lo > lanes.hi ? lanes.lo : lanes.hi;
    const float4 four = eight.lo > eight.hi ? eight.lo : eight.hi;
    const float2 two = four.lo > four.hi ? four.lo : four.hi;
    return two.x > two.y ? two.x : two.y;
}
