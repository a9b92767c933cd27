/* AMD's and Intel's tile copy, of 16-bit elements through registers.
 *
 * A piece is a patch of 4 x 4 elements, read as four lines, and the next work-item's patch
 * continues those lines. A patch has the same shape in either order, so the order can be an
 * argument, and one kernel serves all orders. The including file defines B_RUN: how many terms lie
 * together in a patch of b in local memory, which is 1, 2 or 4. In a's patches all four do. */
#pragma once

#include "cl/tile/pieces.cl"

#define COPIES_IN_ANY_ORDER true
#define COPIES_ASYNCHRONOUSLY 0
#define LANE ((uint)get_local_id(0) % LANES)
#define LANE_IN(tile) (((uint)get_local_id(0) + (tile).veil) % LANES)

typedef struct tile_copy {
    uint8 patches[MOST_PIECES];
} tile_copy;

INLINE int count_patches(tile_shape shape)
{
    return shape.outers / 4 * (shape.depth / 4);
}

/* Where patches are few, one half of the group takes a's, and the other half b's. */
INLINE uint own_patch(tile_shape shape, int piece)
{
    const bool takes_turns = shape.is_b && count_patches(shape) < ITEMS;
    return ((uint)get_local_id(0) + (takes_turns ? ITEMS / 2 : 0)) % ITEMS + piece * ITEMS;
}

INLINE bool has_pieces(tile_shape shape)
{
    return own_patch(shape, 0) < count_patches(shape);
}

/* The count of patches is a multiple of ITEMS, or less than it. */
INLINE int count_pieces(tile_shape shape)
{
    return (count_patches(shape) + ITEMS - 1) / ITEMS;
}

INLINE int2 piece_corner(tile_shape shape, int piece)
{
    const uint patch = own_patch(shape, piece), down = shape.depth / 4, across = shape.outers / 4;
    return 4 * as_int2(shape.k_major ? (uint2)(patch / down, patch % down)
                                     : (uint2)(patch % across, patch / across));
}

/* The four lines, with zeros for what doesn't exist. */
INLINE uint8 load_patch(tile_shape shape, const global_tile *from, int piece)
{
    const long stride = line_stride(shape, from);
    const __global element *at = from->pieces[piece];
    const int2 left = left_from(shape, from, piece);
    if (min(left.x, left.y) >= 4 && from->vector_width >= 4)
        return (uint8)(*(const __global uint2 *)at, *(const __global uint2 *)(at + stride),
                       *(const __global uint2 *)(at + 2 * stride),
                       *(const __global uint2 *)(at + 3 * stride));
    uint8 patch = 0;
    /* The last line comes first, and each pushes the others along. Unrolled, the loop would spill.
     */
    NO_UNROLL
    for (int line = min(left.x, 4) - 1; line >= 0; line--) {
        const uint4 bits =
            load_strided(DTYPE, at, line * stride, element_stride(shape, from), left.y);
        patch = (uint8)(bits.even | bits.odd << 16, patch.lo, patch.s45);
    }
    return patch;
}

INLINE void start_copy(tile_copy *copy, shared_tile to, global_tile *from)
{
    UNROLL
    for (int piece = 0; piece < count_pieces(to.shape); piece++)
        copy->patches[piece] = load_patch(to.shape, from, piece);
}

/* Byte `byte` of the patch that holds (outer, k). A patch takes 32 bytes, and those of the same
 * four terms make a row. The padding of a row, and the swapped halves of some patches, spread eight
 * neighbours' 16-byte stores over all 32 banks, whichever way the neighbours follow each other. */
INLINE uint patch_place(tile_shape shape, uint outer, uint k, uint byte)
{
    const uint swap = (outer / 4 ^ outer / 16 ^ k / 16) % 2;
    return k / 4 * PTL_CL_PATCH_ROW_BYTES(shape.outers) + outer / 4 * 32 + (byte ^ 16 * swap);
}

INLINE uint8 transposed(uint8 patch)
{
    const uint4 first = patch.s0415, second = patch.s2637;
    const uint4 even = (first & 0xffff) | second << 16, odd = first >> 16 | (second & 0xffff0000);
    return (uint8)(even.lo, odd.lo, even.hi, odd.hi);
}

INLINE void store_patch(shared_tile to, int2 corner, uint8 patch)
{
    const int run = to.shape.is_b ? B_RUN : 4;
    if (to.shape.k_major != (run > 1))
        patch = transposed(patch);
    if (run == 2)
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
