/* Packs k_cross_mm's keys and values for unit_pairs.cl. A work-group takes one stretch of terms,
 * and chooses the quickest way that is accurate for it:
 *
 *   SCALED    Each column is scaled by a power of two to the top of f16's range, where two parts
 *             hold 22 bits. Small values lose bits, by at most 2^-9 in a scaled term. That is
 *             negligible if a quarter of each sum's terms reach 2^11, which they do if few enough
 *             values in any three columns are small.
 *   IN_PARTS  Three parts of bf16, as in tile/parts.cl, for twice the products.
 *   PLAINLY   Multiply-add, for values that span most of f32's range.
 *
 * The work space holds each step's blocks of eight key columns, as f32, and then its panels of
 * TILE_N value columns, in parts. After the last key column the first ones follow again. */
#pragma once

#include "cl/gemm/operand.cl"
#include "cl/tile/parts.cl"
#include "cl/tile/range.cl"
#include "cl/tile/wgmma.cl"

#define SCALED 0
#define IN_PARTS 1
#define PLAINLY 2

#define STRETCH PTL_CL_PAIR_STRETCH

/* A quad is the four of 16 terms that one lane gives to an instruction. */
typedef struct key_block {
    float4 quads[TILE_K / 4][8];
    float factors[8]; /* that undo the scaling */
    int way;
    int padding[23];
} key_block;

typedef struct value_panel {
    float factors[128];
    union {
        uint4 parts[3][TILE_K / 8][TILE_N];
        float4 quads[TILE_K / 4][TILE_N];
    };
} value_panel;

/* The columns rotate, which spreads a warp's loads over the banks. */
#define KEY_QUAD(block, quad, col) (block).quads[quad][((col) + 2 * (quad)) % 8]

INLINE int count_key_blocks(const ptl_cl_gemm *p)
{
    return PTL_CL_KEY_BLOCKS(p->pair_width);
}

INLINE int count_steps(const ptl_cl_gemm *p)
{
    return (min(p->launch_terms, p->k - p->first_term) + TILE_K - 1) / TILE_K;
}

INLINE long step_bytes(const ptl_cl_gemm *p)
{
    return count_key_blocks(p) * sizeof(key_block) + p->tiles_n * sizeof(value_panel);
}

INLINE __global key_block *keys_of(const ptl_cl_gemm *p, __global uchar *workspace, long batch,
                                   int step)
{
    return (__global key_block *)(workspace + p->packed_offset +
                                  (batch * count_steps(p) + step) * step_bytes(p));
}

INLINE __global value_panel *values_after(const ptl_cl_gemm *p, __global key_block *keys)
{
    return (__global value_panel *)(keys + count_key_blocks(p));
}

/* The parts of two values, as words. */
INLINE void split_two(int way, float2 values, uint *parts)
{
    if (way == SCALED) {
        parts[0] = pack_pair(PTL_CL_F16, values.x, values.y);
        values -= unpack_pair(PTL_CL_F16, parts[0]);
        parts[1] = pack_pair(PTL_CL_F16, values.x, values.y);
        return;
    }
    /* Inf goes in the last part, which meets only the other's first, and its sign in the first. */
    const int2 is_inf = fabs(values) == INFINITY;
    float2 rest = is_inf ? as_float2(as_uint2(values) & 0xbf800000) : values;
    parts[0] = take_part(&rest);
    parts[1] = take_part(&rest);
    rest = is_inf ? values : rest;
    parts[2] = take_part(&rest);
}

/* A lane takes a column, and a warp so many of its terms. */
#define PACKING_WARPS (ITEMS / 32)
#define OWN_TERMS (STRETCH / PACKING_WARPS)

typedef struct packer {
    __global key_block *keys; /* of the warp's step */
    long origins[2];          /* at the warp's first term */
    int terms, own_terms;     /* that exist; the second may be negative */
    int way;
    float lift; /* the scale of every column, unless the way is SCALED */
    /* What the first pass finds. */
    range finite;
    uint most_small[2]; /* in any one column of each side */
} packer;

typedef struct column_notes {
    float largest[PACKING_WARPS][32];
    uint small[PACKING_WARPS][32];
} column_notes;

/* Also counts the column's small values. One that can't be scaled has only those. */
INLINE float choose_scale(packer *by, int side, const float *values, __local column_notes *notes)
{
    float largest = 0;
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++) {
        largest = fmax(largest, fabs(values[i]));
        widen_range(&by->finite, isfinite(values[i]) ? values[i] : 0);
    }
    notes->largest[WARP][LANE] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int warp = 0; warp < PACKING_WARPS; warp++)
        largest = fmax(largest, notes->largest[warp][LANE]);
    const int exponent = (int)(as_uint(largest) >> 23) - 127, limit = side == A ? 40 : 100;
    const bool fits = exponent >= -limit && exponent <= limit;
    const int top = side == A ? 7 : 15;
    uint small = 0;
    const float scale = fits ? power_of_two(top - 1 - exponent) : 1;
    UNROLL
    for (int i = 0; i < OWN_TERMS; i++)
        small += i < by->own_terms && !(fabs(values[i]) * scale >= power_of_two(top - 6));
    notes->small[WARP][LANE] = small;
    barrier(CLK_LOCAL_MEM_FENCE);
    small = 0;
    UNROLL
    for (int warp = 0; warp < PACKING_WARPS; warp++)
        small += notes->small[warp][LANE];
    if (largest > 0)
        by->most_small[side] = max(by->most_small[side], fits ? small : STRETCH);
    return scale;
}

INLINE float4 quad_of(const float *values, int quad)
{
    values += quad / 4 * 16 + quad % 4 * 2;
    return (float4)(values[0], values[1], values[8], values[9]);
}

#define FIRST_OWN_TERM (WARP * OWN_TERMS % TILE_K) /* in the step */

INLINE void store_keys(const packer *by, uint col, const float *values, float factor)
{
    __global key_block *block = by->keys + col / 8;
    UNROLL
    for (int quad = 0; quad < OWN_TERMS / 4; quad++)
        KEY_QUAD(*block, FIRST_OWN_TERM / 4 + quad, col) = quad_of(values, quad);
    if (FIRST_OWN_TERM == 0)
        block->factors[col % 8] = factor;
    if (FIRST_OWN_TERM == 0 && col % 8 == 0)
        block->way = by->way;
}

INLINE void store_parts(int way, __global value_panel *panel, uint col, const float *values)
{
    UNROLL
    for (int eight = 0; eight < OWN_TERMS / 8; eight++) {
        uint words[4][3];
        UNROLL
        for (int i = 0; i < 4; i++)
            split_two(way, (float2)(values[8 * eight + 2 * i], values[8 * eight + 2 * i + 1]),
                      words[i]);
        UNROLL
        for (int part = 0; part < (way == SCALED ? B_PARTS : 3); part++)
            panel->parts[part][FIRST_OWN_TERM / 8 + eight][col] =
                (uint4)(words[0][part], words[1][part], words[2][part], words[3][part]);
    }
}

INLINE void store_values(const packer *by, __global value_panel *panel, uint col,
                         const float *values, float factor)
{
    if (FIRST_OWN_TERM == 0)
        panel->factors[col] = factor;
    if (by->way == SCALED) {
        store_parts(SCALED, panel, col, values);
    } else if (by->way == IN_PARTS) {
        store_parts(IN_PARTS, panel, col, values);
    } else {
        UNROLL
        for (int quad = 0; quad < OWN_TERMS / 4; quad++)
            panel->quads[FIRST_OWN_TERM / 4 + quad][col] = quad_of(values, quad);
    }
}

INLINE void pack_side(packer *by, const ptl_cl_gemm *p, int side, const __global element *data,
                      __local column_notes *notes)
{
    const ptl_cl_matrix *x = MATRIX(p, side);
    const uint cols = side == A ? 8 * count_key_blocks(p) : p->n;
    NO_UNROLL
    for (uint col = LANE; col - LANE < cols; col += 32) {
        const __global element *at =
            data + by->origins[side] + (side == A ? col % p->pair_width : col) * x->outer_stride;
        const int count = col < cols ? by->own_terms : 0;
        uint bits[OWN_TERMS];
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++, at += x->inner_stride)
            bits[i] = load_if(i < count, IN_GLOBAL, sizeof(element), (ulong)at).x;
        float values[OWN_TERMS];
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++)
            values[i] = to_float(bits[i]);
        const float scale = by->way == SCALED ? choose_scale(by, side, values, notes) : by->lift;
        UNROLL
        for (int i = 0; i < OWN_TERMS; i++)
            values[i] *= scale;
        if (col >= cols || by->own_terms + (int)FIRST_OWN_TERM <= 0)
            continue;
        const float factor = as_float(2 * as_uint(1.0f) - as_uint(scale));
        if (side == A)
            store_keys(by, col, values, factor);
        else
            store_values(by, values_after(p, by->keys) + col / TILE_N, col % TILE_N, values,
                         factor);
    }
}

/* After the first pass. With parts, no product of three values may overflow, and none may lose bits
 * that it would keep in f32: either the values are lifted, or none is tiny. */
INLINE void choose_way(packer *by, __local uint *shared)
{
    const uint small = 2 * ~least_in_group(~by->most_small[A], shared) +
                       ~least_in_group(~by->most_small[B], shared);
    if (4 * small <= 3 * by->terms)
        return;
    const range all = join_ranges(by->finite, shared);
    by->lift = all.largest < 0x1p23f ? 0x1p16f : 1;
    by->way =
        by->lift > 1 || (all.largest < 0x1p39f && least_of(all) >= 0x1p-34f) ? IN_PARTS : PLAINLY;
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
prepare(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
        __global uchar *workspace)
{
    __local column_notes notes;
    __local uint shared[PACKING_WARPS];
    ordinal batch = get_group_id(0);
    const int first =
        take_digit(&batch, (count_steps(&p) * TILE_K + STRETCH - 1) / STRETCH) * STRETCH;
    const long own_first = p.first_term + first + WARP * OWN_TERMS;
    work w;
    find_batch(&p, batch, &w);
    packer by = {.keys = keys_of(&p, workspace, batch, (first + WARP * OWN_TERMS) / TILE_K),
                 .origins = {w.origin[A] + own_first * p.a.inner_stride,
                             w.origin[B] + own_first * p.b.inner_stride},
                 .terms = left_of(p.first_term + first, p.k, STRETCH),
                 .own_terms = left_of(own_first, p.k, OWN_TERMS),
                 .way = SCALED,
                 .finite = EMPTY_RANGE};
    NO_UNROLL
    for (int pass = 0; pass == 0 || (pass == 1 && by.way != SCALED); pass++) {
        pack_side(&by, &p, A, a, &notes);
        pack_side(&by, &p, B, b, &notes);
        if (pass == 0)
            choose_way(&by, shared);
    }
}
