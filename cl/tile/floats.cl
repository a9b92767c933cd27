/* Products of f32 values that a kernel makes itself, on any unit. A matrix unit multiplies their
 * bf16 parts, and without an INSTRUCTION they go to plain.cl as they are. The host defines
 * ROW_FRAGMENTS, which a warp has one above the other.
 *
 *   make_left(lefts, fragment, values, parts)   from values that lie as a fragment's accumulators
 *   store_floats(tile, corner, patch)           four lines of four, at (line, place in the line)
 *   multiply_floats(acc, lefts, fragments, left_parts, tile, outer, k, way)
 *                                               adds the lefts times one fragment of the tile */
#pragma once

#define SPLITS_INTO_PARTS
#include "cl/tile/tiles.cl"

typedef struct float_tile {
    __local uchar *data; /* aligned to 128 bytes */
    int outers, depth;
    bool k_major; /* a patch's lines run along the terms */
    int parts;
    uint veil; /* see shared_tile */
} float_tile;

#define FLOAT_TILE_BYTES(outers, depth, parts) PTL_CL_FLOAT_TILE_BYTES(UNIT, outers, depth, parts)

/* The ways to multiply. Tensor cores round a running sum toward zero, so a long one drifts unless
 * each product is summed APART and then added. FULLY takes each product of two parts by two. */
#define QUICKLY 0
#define APART 1
#define FULLY 2

/* For work that does no harm, and that a warp can do without. An imitation's warps can't part. */
#ifndef WARP_NEEDS
#define WARP_NEEDS(condition) (condition)
#endif

#if ON_CPU
#define UNROLL_FOUR_ON_CPU _Pragma("unroll 4")
#else
#define UNROLL_FOUR_ON_CPU UNROLL
#endif

#ifndef INSTRUCTION
#define UNIT 0
#include "cl/tile/plain.cl"
#else
#define UNIT INSTRUCTION
#include "cl/tile/fragments.cl"

#include "cl/tile/parts.cl"

INLINE shared_tile part_of(float_tile tile, int part)
{
    return (shared_tile){tile.data + part * TILE_BYTES(tile.outers, tile.depth),
                         b_shape(tile.outers, tile.depth, tile.k_major)};
}

INLINE void make_left(frag_a (*lefts)[ROW_FRAGMENTS], int fragment, const float *values, int parts)
{
    uint words[3][ACC_SIZE / 2];
    UNROLL
    for (int i = 0; i < ACC_SIZE / 2; i++) {
        float2 rest = vload2(i, values);
        UNROLL
        for (int part = 0; part < parts; part++)
            words[part][i] = take_part(&rest, parts);
    }
    UNROLL_CALLS(part, parts, lefts[part][fragment] = words_to_a(words[part]));
}

INLINE void store_floats(float_tile to, int2 corner, float16 patch)
{
    float2 rests[8] = {patch.s01, patch.s23, patch.s45, patch.s67,
                       patch.s89, patch.sab, patch.scd, patch.sef};
    UNROLL_ON_GPU
    for (int part = 0; part < to.parts; part++) {
        uint words[8];
        UNROLL
        for (int i = 0; i < 8; i++)
            words[i] = take_part(&rests[i], to.parts);
        store_patch(part_of(to, part), to.k_major ? corner : corner.yx, vload8(0, words));
    }
}

/* Small products come first, while the sum that they are rounded to is small too. */
INLINE void multiply_floats(float *acc, frag_a (*lefts)[ROW_FRAGMENTS], int fragments,
                            int left_parts, float_tile right, uint outer, uint k, int way)
{
    const int orders = way == FULLY ? 3 : max(left_parts, right.parts);
    float apart[ROW_FRAGMENTS * ACC_SIZE] = {0};
    UNROLL_ON_GPU
    for (int part = right.parts - 1; part >= 0; part--) {
        const frag_b b = load_b(part_of(right, part), outer + 256 * right.veil, k);
        UNROLL_ON_GPU
        for (int left = left_parts - 1; left >= 0; left--) {
            if (left + part < orders)
                mma(way == APART ? apart : acc, lefts[left], ROW_FRAGMENTS, &b, 1);
        }
    }
    UNROLL_ON_GPU
    for (int i = 0; way == APART && i < ROW_FRAGMENTS * ACC_SIZE; i++)
        acc[i] += apart[i];
}
#endif

/* The same as store_floats(), for a patch from load_patch_bits(). */
INLINE void store_elements(float_tile to, int2 corner, uint16 bits)
{
#if UNIT && DTYPE == PTL_CL_BF16
    store_patch(part_of(to, 0), to.k_major ? corner : corner.yx, bits.lo);
#else
    store_floats(to, corner, patch_values(bits));
#endif
}

#define FRAGMENT_ROWS (LANES * ACC_SIZE / 16)
#define WARP_ROWS (ROW_FRAGMENTS * FRAGMENT_ROWS)
#define GROUP_ROWS (ITEMS / LANES * WARP_ROWS)

/* A warp's accumulators for 16 columns. Those for the next 16 follow them. */
#define STACK (ROW_FRAGMENTS * ACC_SIZE)
#define OWN_ROWS (ROW_FRAGMENTS * ACC_ROWS)

/* Among the group's rows, for one of the lane's own. */
INLINE int row_in_group(int own)
{
    return WARP_NUMBER * WARP_ROWS + own / ACC_ROWS * FRAGMENT_ROWS +
           acc_coord(own % ACC_ROWS * 2).x;
}

/* A lane's neighbours i and i + 1 of a fragment, from a line of 16 values. */
INLINE float2 own_two(const __local float *line, int i)
{
    return *(const __local float2 *)(line + acc_coord(0).y + acc_col_distance(i));
}
