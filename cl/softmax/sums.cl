/* Sums and maxima across the items of a row's team. */
#pragma once

#include "cl/softmax/pieces.cl"

INLINE float combined(bool is_largest, float x, float y)
{
    return is_largest ? fmax(x, y) : x + y;
}

/* across_team gives the sum or the largest of a team's values to all its items. The whole group
 * must call it; for teams of more than 32, at most once for each. */
#if USES_PTX
INLINE float across_lanes(bool is_largest, int shift, float value)
{
    UNROLL
    for (int bit = 0; bit < 5; bit++) {
        /* Shuffles would compete with staged rows for local memory's ports. */
        if (STAGED && bit >= shift)
            break;
        const float other = from_other_lane(value, 1 << bit);
        if (bit < shift)
            value = combined(is_largest, value, other);
    }
    return value;
}

INLINE float across_team(bool is_largest, int shift, float value, __local float *scratch)
{
    value = across_lanes(is_largest, shift, value);
    if (STAGED || shift <= 5)
        return value;
    const int item = get_local_id(0);
    const int other_warps = (1 << (shift - 5)) - 1;
    scratch += is_largest * GROUP_ITEMS / 32;
    if (item % 32 == 0)
        scratch[item / 32] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return across_lanes(is_largest, shift - 5,
                        scratch[(item / 32 & ~other_warps) + (item & other_warps)]);
}
#else
/* Each round joins up to 16 values. */
INLINE float across_team(bool is_largest, int shift, float value, __local float *scratch)
{
    const int item = get_local_id(0);
    UNROLL
    for (int done = 0; 1 << done < GROUP_ITEMS; done += 4) {
        barrier(CLK_LOCAL_MEM_FENCE);
        scratch[item] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        const int count = 1 << clamp(shift - done, 0, 4);
        const int first = item & ~((count - 1) << done);
        value = scratch[first];
        NO_UNROLL
        for (int i = 1; i < count; i++)
            value = combined(is_largest, value, scratch[first + (i << done)]);
    }
    return value;
}
#endif
