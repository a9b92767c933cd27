/* Sums and maxima across the items of a row's team. */
#pragma once

#include "cl/rows/pieces.cl"

/* One half is for sums, and the other for the largest values. */
#define SCRATCH_QUADS (2 * ((GROUP_ITEMS + 3) / 4 + (STAGED ? 0 : (GROUP_ITEMS + 63) / 64)))
/* The floats of a half that are used. */
#define SCRATCH_SLOT (USES_PTX ? GROUP_ITEMS / 32 : 2 * SCRATCH_QUADS)

INLINE float combined(bool is_largest, float x, float y)
{
    return is_largest ? fmax(x, y) : x + y;
}

/* across_team gives the sum or the largest of a team's values to all its items. The whole group
 * must call it with one `shift`; unless rows are staged, at most once for each. */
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
    scratch += is_largest * SCRATCH_SLOT;
    if (item % 32 == 0)
        scratch[item / 32] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return across_lanes(is_largest, shift - 5,
                        scratch[(item / 32 & ~other_warps) + (item & other_warps)]);
}
#else
/* Joins the 2^shift values among which `index` lies. */
INLINE float join(bool is_largest, int shift, int index, const __local float *values)
{
    if (shift < 2)
        return shift ? combined(is_largest, values[index & ~1], values[index | 1]) : values[index];
    const __local float4 *quads = (const __local float4 *)(values + (index >> shift << shift));
    float4 four = quads[0];
    /* A whole first round, the commonest case, needs no loop. */
    if (shift == 4) {
        four = is_largest ? fmax(fmax(four, quads[1]), fmax(quads[2], quads[3]))
                          : (four + quads[1]) + (quads[2] + quads[3]);
    } else {
        NO_UNROLL
        for (int i = 1; i < 1 << (shift - 2); i++)
            four = is_largest ? fmax(four, quads[i]) : four + quads[i];
    }
    return combined(is_largest, combined(is_largest, four.x, four.y),
                    combined(is_largest, four.z, four.w));
}

/* A first round joins up to 16 values, which is enough for any staged row. */
INLINE float across_team(bool is_largest, int shift, float value, __local float *scratch)
{
    if (GROUP_ITEMS == 1)
        return value;
    const int item = get_local_id(0);
    scratch += is_largest * SCRATCH_SLOT;
    /* Elsewhere a round for the largest parts each sum from the one before. */
    if (STAGED && BACKWARD)
        barrier(CLK_LOCAL_MEM_FENCE);
    scratch[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = join(is_largest, min(shift, 4), item, scratch);
    /* Each barrier that may be skipped doubles the time that PoCL takes to compile. */
    if (STAGED || GROUP_ITEMS <= 16 || (shift <= 4 && !ON_CPU))
        return value;
    if (item % 16 == 0)
        scratch[GROUP_ITEMS + item / 16] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    return shift <= 4 ? value : join(is_largest, shift - 4, item / 16, scratch + GROUP_ITEMS);
}
#endif
