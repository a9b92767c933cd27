/* A matrix unit multiplies a hidden key's weight of 0 by its values, and 0 times Inf or NaN is NaN.
 * So in a step that hides any key, such values are first replaced by zeros. If there were any, they
 * are noted in a table of marks, and then added to just the rows that see them. */
#pragma once

#include "cl/attention/fragment_layout.cl"
#include "cl/attention/mask.cl"

#define EXPONENT_BITS (DTYPE == PTL_CL_F16 ? 0x7c00 : 0x7f80)

/* For each key and 16 columns: a low bit for each +Inf, a high one for each -Inf, both for NaN. */
typedef struct marks {
    uint words[KEYS][COL_FRAGMENTS];
} __attribute__((aligned(16))) marks;

/* Sets the top bit of each half that isn't finite: only an exponent of all ones carries into it. */
INLINE uint4 exponent_carries(uint4 words)
{
    return (words & EXPONENT_BITS * 0x10001U) + (0x8000U - EXPONENT_BITS) * 0x10001U;
}

INLINE uint4 finite_only(uint4 words)
{
    return words & ~((exponent_carries(words) >> 15 & 0x10001) * 0xffff);
}

/* Looks through its share of a tile of any layout, as item `item` of `items`. */
INLINE bool finds_non_finite(const __local uint4 *tile, int bytes, int item, int items)
{
    uint4 carries = 0;
    _Pragma("unroll 4")
    for (int i = item; i < bytes / 16; i += items)
        carries |= exponent_carries(tile[i]);
    return (carries.x | carries.y | carries.z | carries.w) & 0x80008000;
}

/* The marks of four columns, from their two words. */
INLINE uint marks_of(uint2 words)
{
    const uint2 magnitudes = words & 0x7fff7fff, infinities = EXPONENT_BITS * 0x10001U;
    const uint2 not_finite = (magnitudes + (0x80008000 - infinities)) & 0x80008000;
    const uint2 nan = magnitudes + (0x7fff7fff - infinities);
    const uint4 tops = (uint4)(not_finite & (nan | ~words), not_finite & (nan | words)) >> 15;
    const uint2 spread = tops.even | tops.odd << 2, bits = (spread | spread >> 15) & 0xf;
    return bits.x | bits.y << 16;
}

INLINE void add_non_finite(const ptl_cl_attention *p, const buffers *x, const task *t,
                           key_step step, const __local marks *found, float *results)
{
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const row_view view = view_of_row(p, x, t, step, own_row(row));
        uint seen[COL_FRAGMENTS] = {0};
        /* The lanes of a row take its keys in turns, four at a time so that loads overlap. */
        NO_UNROLL
        for (int first = LANE / ROW_LANE_STEP % ROW_LANES; first < KEYS; first += 4 * ROW_LANES) {
            uint wanted[4];
            UNROLL
            for (int i = 0; i < 4; i++)
                wanted[i] = sees(p, x, step, view, first + i * ROW_LANES) ? ~0U : 0;
            UNROLL_ON_GPU
            for (int i = 0; i < 4 * COL_FRAGMENTS; i++)
                seen[i % COL_FRAGMENTS] |=
                    found->words[first + i / COL_FRAGMENTS * ROW_LANES][i % COL_FRAGMENTS] &
                    wanted[i / COL_FRAGMENTS];
        }
        UNROLL_ON_GPU
        for (int j = 0; j < COL_FRAGMENTS; j++)
            seen[j] = row_or(seen[j]) >> first_own_col();
        UNROLL_ON_GPU
        for (int i = 0; i < RESULTS; i++) {
            if (row_index(i, TILE_COLS) != row)
                continue;
            const int distance = col_distance(i, TILE_COLS);
            if (seen[distance / 16] & 1U << distance % 16)
                results[i] += INFINITY;
            if (seen[distance / 16] & 0x10000U << distance % 16)
                results[i] -= INFINITY;
        }
    }
}
