/* Fragments on NVIDIA's mma.sync, from Ampere on. One takes two instructions of 16 x 8. Four
 * neighbouring lanes share two rows, eight apart, and each has two columns of each half. */
#pragma once

#include "cl/tile/nvidia.cl"
#include "cl/tile/tiles.cl"

INLINE uint chunk_place(tile_shape shape, uint line, uint chunk)
{
    return swizzled(line_chunks(shape), line, chunk);
}

#ifdef SPLITS_INTO_PARTS
#include "cl/tile/patches.cl"

/* The other order would put a warp's stores in a quarter of the banks. */
#define PATCH_IS_K_MAJOR(shape) false

INLINE __local uint2 *half_chunk_at(shared_tile in, uint line, uint along)
{
    return (__local uint2 *)(in.data + chunk_place(in.shape, line, along / 8) + along % 8 * 2);
}

INLINE void store_patch(shared_tile to, int2 corner, uint8 patch)
{
    corner = to.shape.k_major ? corner.yx : corner;
    *half_chunk_at(to, corner.y, corner.x) = patch.s01;
    *half_chunk_at(to, corner.y + 1, corner.x) = patch.s23;
    *half_chunk_at(to, corner.y + 2, corner.x) = patch.s45;
    *half_chunk_at(to, corner.y + 3, corner.x) = patch.s67;
}

/* It takes one line of a patch, in a tile of either order. */
#define STORES_SINGLE_LINES
INLINE void store_four_terms(shared_tile to, uint outer, uint k, uint2 words)
{
    *half_chunk_at(to, outer, k) = words;
}
#else
#include "cl/tile/async_copy.cl"
#endif

typedef uint4 frag_a, frag_b;

#define ACC_ROWS 2
#define ACC_RUN 2
#define ACC_NEIGHBOURS 2
#define ROW_LANE_STEP 1
#define ROW_LANES 4

/* Four 8 x 8 matrices in the order that mma takes its registers: the outer index changes first for
 * a, and k for b. The swizzle repeats every 16 lines, so k's offset is simply added. */
INLINE uint4 load_fragment(shared_tile from, uint outer, uint k)
{
    const tile_shape shape = from.shape;
    const uint first_bit = LANE / 8 % 2, second_bit = LANE / 16;
    const uint lane_outer = 8 * (shape.is_b ? second_bit : first_bit);
    const uint lane_k = 8 * (shape.is_b ? first_bit : second_bit);
    if (shape.k_major) {
        const uint place = chunk_place(shape, outer + lane_outer + LANE % 8, lane_k / 8);
        return load_matrices(SHARED(from.data) + (place ^ 2 * k));
    }
    const uint place = chunk_place(shape, lane_k + LANE % 8, (outer + lane_outer) / 8);
    return load_transposed_matrices(SHARED(from.data) + place + k * 16 * line_chunks(shape));
}

#define load_a load_fragment
#define load_b load_fragment

INLINE void multiply_fragment(float *acc, frag_a a, frag_b b)
{
    multiply_16x8(FRAGMENT_DTYPE, acc, a, b.lo);
    multiply_16x8(FRAGMENT_DTYPE, acc + 4, a, b.hi);
}

INLINE int acc_row(int index)
{
    return index % 4 / 2;
}

INLINE int acc_col_distance(int index)
{
    return index / 4 * 8 + index % 2;
}

INLINE int2 acc_coord(int index)
{
    return (int2)(acc_row(index) * 8 + LANE / 4, index / 4 * 8 + LANE % 4 * 2 + index % 2);
}

INLINE frag_a words_to_a(const uint *words)
{
    return (uint4)(words[0], words[1], words[2], words[3]);
}
