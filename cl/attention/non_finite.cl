/* A matrix unit multiplies a hidden key's weight of 0 by its values, and 0 times Inf or NaN is NaN.
 * So in a step that hides any key, such values are first replaced by zeros. If there were any, they
 * are noted in a table of marks, and then added to just the rows that see them. */
#pragma once

#include "cl/attention/fragment_layout.cl"
#include "cl/attention/mask.cl"
#include "cl/attention/sources.cl"

#define EXPONENT_BITS (DTYPE == PTL_CL_F16 ? 0x7c00 : 0x7f80)
#define COL_FRAGMENTS (TILE_COLS / 16)

/* For each key and 16 columns: a low bit for each +Inf, a high one for each -Inf, both for NaN. */
typedef struct marks {
    uint words[KEYS][COL_FRAGMENTS];
} marks;

/* Works through a tile of any layout, as item `item` of `items`. True if it replaced anything. */
INLINE bool clear_non_finite(__local uint4 *tile, int bytes, int item, int items)
{
    const uint exponents = EXPONENT_BITS * 0x10001U, ones = 0x80008000 - exponents;
    uint4 carries = 0;
    /* Only an exponent of all ones carries into the sign. */
    _Pragma("unroll 4")
    for (int i = item; i < bytes / 16; i += items)
        carries |= (tile[i] & exponents) + ones;
    if (((carries.x | carries.y | carries.z | carries.w) & 0x80008000) == 0)
        return false;
    NO_UNROLL
    for (int i = item; i < bytes / 16; i += items)
        tile[i] &= ~((((tile[i] & exponents) + ones) >> 15 & 0x10001) * 0xffff);
    return true;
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

INLINE void mark_non_finite(const row_source *values, __local marks *found, int item, int items)
{
    NO_UNROLL
    for (uint i = item; i < KEYS * COL_FRAGMENTS; i += items) {
        const int key = i / COL_FRAGMENTS, fragment = i % COL_FRAGMENTS;
        uint2 words[4];
        UNROLL
        for (int j = 0; j < 4; j++)
            words[j] = load_from_row(values, key, 16 * fragment + 4 * j).xy;
        found->words[key][fragment] = marks_of(words[0]) | marks_of(words[1]) << 4 |
                                      marks_of(words[2]) << 8 | marks_of(words[3]) << 12;
    }
}

INLINE void add_non_finite(const ptl_cl_attention *p, const buffers *x, const task *t,
                           key_step step, const __local marks *found, float *results)
{
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const row_view view = view_of_row(p, x, t, step, own_row(row));
        uint seen[COL_FRAGMENTS] = {0};
        NO_UNROLL
        for (int key = LANE / ROW_LANE_STEP % ROW_LANES; key < KEYS; key += ROW_LANES) {
            if (!sees(p, x, view, key))
                continue;
            UNROLL
            for (int j = 0; j < COL_FRAGMENTS; j++)
                seen[j] |= found->words[key][j];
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
