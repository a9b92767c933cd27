/* k_cross_mm's keys and values, as pack.cl leaves them in the work space. For each 64 terms there
 * are blocks of eight key columns, in f32, and then panels of TILE_N value columns, in parts.
 *
 * Each stretch of terms is multiplied in the quickest way that is accurate for it:
 *
 *   SCALED    Each column is scaled by a power of two to the top of f16's range, where two parts
 *             hold 22 bits. Small values lose bits, by at most 2^-9 in a scaled term. That is
 *             negligible if a quarter of each sum's terms reach 2^11, which they do if few enough
 *             values in any three columns are small.
 *   IN_PARTS  Three parts of bf16, for twice the products.
 *   PLAINLY   Multiply-add, for values that span most of f32's range.
 *
 * Hopper multiplies bf16 values two at a time, and exactly. So with STAYS_IN_BF16, SCALED only
 * lifts the values clear of underflow, and a quad's place holds two quads of bf16. */
#pragma once

#include "cl/gemm/operand.cl"
#include "cl/gemm/pairs/arguments.h"
#include "cl/tile/parts.cl"

#define SCALED 0
#define IN_PARTS 1
#define PLAINLY 2

#define PANEL_TERMS PTL_CL_PANEL_TERMS
#define STRETCH PTL_CL_STRETCH_TERMS
#define STRETCH_PANELS (STRETCH / PANEL_TERMS)
#define PARTS_OF(way, side) ((way) != SCALED ? 3 : (side) == A ? A_PARTS : B_PARTS)

/* Where four terms of a key column lie. The columns rotate, which spreads a warp's loads over the
 * banks. */
#define KEY_PLACE(which, col) (8 * (which) + ((col) + 2 * (which)) % 8)

typedef struct key_block {
    float factors[8]; /* that undo the scaling */
    int way;
    int padding[23];
    float4 quads[PANEL_TERMS / 4 * 8];
} key_block;

typedef struct value_panel {
    float factors[128];
    union {
        uint4 eights[3][PANEL_TERMS / 8][TILE_N]; /* for wgmma */
        ushort rows[3][PANEL_TERMS][TILE_N];      /* for the tile layer */
        float whole[PANEL_TERMS][TILE_N];         /* if the way is PLAINLY */
    };
} value_panel;

INLINE int count_key_blocks(const ptl_cl_gemm *p)
{
    return PTL_CL_KEY_BLOCKS(p->pair_width);
}

/* Of the round. */
INLINE int count_panels(const ptl_cl_gemm *p)
{
    return (left_of(p->first_term, p->k, p->launch_terms) + PANEL_TERMS - 1) / PANEL_TERMS;
}

INLINE int count_stretches(const ptl_cl_gemm *p)
{
    return (count_panels(p) + STRETCH_PANELS - 1) / STRETCH_PANELS;
}

INLINE __global key_block *keys_after(const ptl_cl_gemm *p, __global void *keys, long panels)
{
    const long bytes = count_key_blocks(p) * sizeof(key_block) + p->tiles_n * sizeof(value_panel);
    return (__global key_block *)((__global uchar *)keys + panels * bytes);
}

INLINE __global key_block *find_keys(const ptl_cl_gemm *p, __global uchar *workspace, long batch,
                                     int panel)
{
    return keys_after(p, workspace + p->packed_offset, batch * count_panels(p) + panel);
}

INLINE __global value_panel *values_after(const ptl_cl_gemm *p, __global key_block *keys)
{
    return (__global value_panel *)(keys + count_key_blocks(p));
}

INLINE void split_two(int way, float2 values, uint *parts)
{
    if (way == SCALED && STAYS_IN_BF16)
        parts[0] = take_bf16(&values);
    else if (way == SCALED)
        split_in_f16(values, parts);
    else
        split_in_bf16(values, parts);
}
