/* What the loops for packed pairs share. The including file has defined ACCUMULATORS, RUN and
 * accumulator_coord().
 *
 * Each pair is a row i and a distance of up to d / 2 to its row j, counted round the end. So a tile
 * of 16 rows and 8 distances is full wherever it lies, and needs few keys. Its sums go to the work
 * space in the pairs' usual order, as a slice of a split-K GEMM. */
#pragma once

#include "cl/gemm/pairs/panels.cl"

typedef struct tile {
    int first_row, first_distance; /* the latter less 1 */
    int panel;                     /* of values */
    int panels;                    /* of terms */
    __global key_block *keys;      /* of the first of those */
    __global float *sums;          /* of its matrix and slice */
} tile;

INLINE long pitch_of_sums(const ptl_cl_gemm *p)
{
    return (p->n + 3) & -4;
}

INLINE tile find_tile(const ptl_cl_gemm *p, __global uchar *workspace)
{
    ordinal batch = p->first_tile + get_group_id(0);
    tile t;
    t.first_row = 16 * take_digit(&batch, PTL_CL_ROW_GROUPS(p->pair_width));
    t.first_distance = 8 * take_digit(&batch, PTL_CL_DISTANCE_GROUPS(p->pair_width));
    t.panel = take_digit(&batch, p->tiles_n);
    const uint slice = take_digit(&batch, p->slices), stretches = count_stretches(p);
    const int first = slice * stretches / p->slices * STRETCH_PANELS;
    const int end = (slice + 1) * stretches / p->slices * STRETCH_PANELS;
    t.panels = min(end, count_panels(p)) - first;
    t.keys = find_keys(p, workspace, batch, first);
    t.sums =
        (__global float *)workspace + slice * p->slice_stride + batch * p->m * pitch_of_sums(p);
    return t;
}

/* The two key columns of a tile's row, among the tile's five blocks. */
INLINE uint2 columns_of(uint row)
{
    const uint i = row / 64 * 8 + row % 8;
    return (uint2)(i, 16 + i + row % 64 / 8 + 1);
}

/* Where one of those five lies among a panel's blocks. */
INLINE uint find_block(const ptl_cl_gemm *p, const tile *t, uint block)
{
    const uint unwrapped =
        t->first_row / 8 + (block < 2 ? block : t->first_distance / 8 + block - 2);
    return unwrapped % count_key_blocks(p);
}

/* NULL if the row is no pair. At a distance of exactly d / 2, half of the rows repeat the others.
 */
INLINE __global float *find_sums(const ptl_cl_gemm *p, const tile *t, uint row)
{
    const uint2 columns = columns_of(row);
    const int width = p->pair_width, i = t->first_row + columns.x;
    const int distance = t->first_distance + columns.y - columns.x - 16;
    if (2 * distance > width || i >= (2 * distance == width ? distance : width))
        return 0;
    const int j = i + distance - (i + distance < width ? 0 : width);
    const long pair = pairs_before(min(i, j), width) + max(i, j) - min(i, j) - 1;
    return t->sums + pair * pitch_of_sums(p) + t->panel * TILE_N;
}

/* Each of the values is two neighbours in the row. All loads come first, so that they overlap. */
#define MOST_ADDED 16
INLINE void add_to_sums(const ptl_cl_gemm *p, const tile *t, uint row, const int *cols,
                        const float2 *values, int count, bool is_first)
{
    __global float *sums = find_sums(p, t, row);
    const int end = sums ? left_of(t->panel * TILE_N, p->n, TILE_N) : 0;
    float2 earlier[MOST_ADDED];
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++)
        earlier[i] = !is_first && cols[i] < end ? *(__global float2 *)(sums + cols[i]) : 0;
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++) {
        if (cols[i] < end)
            *(__global float2 *)(sums + cols[i]) = earlier[i] + values[i];
    }
}

INLINE float key_at(const ptl_cl_gemm *p, const tile *t, const __global key_block *keys, uint term,
                    uint col)
{
    return ((const __global float *)keys[find_block(p, t, col / 8)]
                .quads)[4 * KEY_PLACE(term / 4, col) + term % 4];
}

/* One panel of a stretch that is taken PLAINLY, straight from the work space. */
INLINE void multiply_plainly(const ptl_cl_gemm *p, const tile *t, __global key_block *keys,
                             float *acc)
{
    NO_UNROLL
    for (uint term = 0; term < PANEL_TERMS; term++) {
        const __global float *values = values_after(p, keys)[t->panel].whole[term];
        UNROLL_ON_GPU
        for (int i = 0; i < ACCUMULATORS; i += RUN) {
            const int2 at = accumulator_coord(i);
            const uint2 cols = columns_of(at.x);
            const float pair = key_at(p, t, keys, term, cols.x) * key_at(p, t, keys, term, cols.y);
            const float4 run = RUN == 4 ? *(const __global float4 *)(values + at.y)
                                        : ((const __global float2 *)(values + at.y))->xyxy;
            const float each[4] = {run.x, run.y, run.z, run.w};
            UNROLL
            for (int j = 0; j < RUN; j++)
                acc[i + j] += pair * each[j];
        }
    }
}
