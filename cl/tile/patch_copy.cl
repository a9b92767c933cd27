/* AMD's and Intel's tile copy, which takes patches through registers, and their tiles' layout.
 *
 * The including file defines B_RUN: how many terms lie together in a patch of b in local memory,
 * which is 1, 2 or 4. In a's patches all four do. */
#pragma once

#include "cl/tile/patches.cl"

#define COPIES_ASYNCHRONOUSLY 0
#define LANE ((uint)get_local_id(0) % LANES)
#define LANE_IN(tile) (((uint)get_local_id(0) + (tile).veil) % LANES)

typedef struct tile_copy {
    uint8 patches[MOST_PIECES];
} tile_copy;

INLINE void start_copy(tile_copy *copy, shared_tile to, global_tile *from)
{
    UNROLL
    for (int piece = 0; piece < count_pieces(to.shape); piece++)
        copy->patches[piece] = load_patch(patch_of(to.shape, from, piece));
}

/* Byte `byte` of the patch that holds (outer, k). A patch takes 32 bytes, and those of the same
 * four terms make a row. The padding of a row, and the swapped halves of some patches, spread eight
 * neighbours' 16-byte stores over all 32 banks, whichever way the neighbours follow each other. */
INLINE uint patch_place(tile_shape shape, uint outer, uint k, uint byte)
{
    const uint swap = (outer / 4 ^ outer / 16 ^ k / 16) % 2;
    return k / 4 * PTL_CL_PATCH_ROW_BYTES(shape.outers) + outer / 4 * 32 + (byte ^ 16 * swap);
}

/* The order in which store_patch() needn't transpose. */
#define PATCH_IS_K_MAJOR(shape) (!(shape).is_b || B_RUN > 1)

INLINE void store_patch(shared_tile to, int2 corner, uint8 patch)
{
    if (to.shape.k_major != PATCH_IS_K_MAJOR(to.shape))
        patch = transposed(patch);
    if (to.shape.is_b && B_RUN == 2)
        patch = (uint8)(patch.even, patch.odd);
    const uint place = patch_place(to.shape, corner.x, corner.y, 0);
    *(__local uint4 *)(to.data + place) = patch.lo;
    *(__local uint4 *)(to.data + (place ^ 16)) = patch.hi;
}

INLINE void finish_copy(const tile_copy *copy, shared_tile to)
{
    UNROLL
    for (int piece = 0; piece < count_pieces(to.shape); piece++)
        store_patch(to, piece_corner(to.shape, piece), copy->patches[piece]);
}

INLINE void commit_copies(void)
{
}

#define AWAIT_COPIES(groups_left)

/* Four terms, of a tile whose patches keep those together. */
INLINE void store_four_terms(shared_tile to, uint outer, uint k, uint2 words)
{
    *(__local uint2 *)(to.data + patch_place(to.shape, outer, k, outer % 4 * 8)) = words;
}

INLINE uint2 read_four_terms(shared_tile from, uint outer, uint k)
{
    return *(const __local uint2 *)(from.data + patch_place(from.shape, outer, k, outer % 4 * 8));
}

INLINE uint4 read_eight_terms(shared_tile from, uint outer, uint k)
{
    return (uint4)(read_four_terms(from, outer, k), read_four_terms(from, outer, k + 4));
}

INLINE uint8 read_sixteen_terms(shared_tile from, uint outer, uint k)
{
    return (uint8)(read_eight_terms(from, outer, k), read_eight_terms(from, outer, k + 8));
}

/* These instructions leave a lane with part of a column. They get our b as their left operand and
 * our a as their right one, so that the lane has part of a row instead: ACC_SIZE neighbours. */
#define ACC_ROWS 1
#define ACC_RUN 4
#define ACC_NEIGHBOURS ACC_SIZE
#define ROW_LANE_STEP 16
#define ROW_LANES (LANES / 16)

INLINE int2 acc_coord(int index)
{
    return (int2)(LANE % 16, LANE / 16 * ACC_SIZE + index);
}

INLINE int acc_row(int index)
{
    return 0;
}

INLINE int acc_col_distance(int index)
{
    return index;
}

/* One instruction on AMD and Intel, where exp2 spends several more on subnormal results. */
#define quick_exp2 native_exp2

INLINE uint pack_pair(int dtype, float low, float high)
{
    const uint4 bits = to_bits(dtype, (float4)(low, high, 0, 0));
    return bits.x | bits.y << 16;
}
