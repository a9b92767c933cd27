/* The tile layer's front: what a kernel needs to multiply f16 or bf16 on any vendor's matrix unit.
 * The host defines INSTRUCTION, DTYPE and ITEMS.
 *
 * A fragment is a 16 x 16 matrix that the LANES work-items of a warp hold together. Fragments of a
 * and b are opaque. One of accumulators is ACC_SIZE floats in each lane. The whole warp must make
 * each call together.
 *
 * The instruction's own file supplies the following, and the rest is built on it below.
 *
 *   start_copy(copy, shared, global)   for work-items with has_pieces(); see pieces.cl
 *   finish_copy(copy, shared)          other work may come first, but not another use of `copy`
 *   commit_copies(), AWAIT_COPIES(n)   close a group of copies; wait for all but the last n groups.
 *                                      After those four and a barrier, the tile can be read
 *   store_patch(shared, corner, words) with SPLITS_INTO_PARTS, in place of those four: a patch in
 * the tile's order, which is best PATCH_IS_K_MAJOR(shape) store_four_terms(shared, row, k, words)
 * the same for a k-major tile of a load_a(shared, row, k), load_b(shared, col, k)    at multiples
 * of 16 multiply_fragment(acc, a, b) acc_coord(i)                       the (row, column) of a
 * lane's accumulator i ACC_RUN                            so many, from a multiple of that on,
 * continue a row ACC_NEIGHBOURS                     the lanes of a row take so many columns each,
 * in turns acc_row(i)                         which of the lane's ACC_ROWS rows it lies in
 *   acc_col_distance(i)                its column less accumulator 0's, as a constant
 *   words_to_a(words)                  from the accumulators, rounded in pairs
 *   from_other_lane(value, bits)       ROW_LANES lanes, ROW_LANE_STEP apart, share a row */
#pragma once

#include "cl/tile/tiles.cl"

#define LANES PTL_CL_LANES(INSTRUCTION)
#define ACC_SIZE (16 * 16 / LANES)
#define MOST_FRAGMENTS 8
#define TILE_BYTES(outers, depth) PTL_CL_TILE_BYTES(INSTRUCTION, outers, depth)
#define WARP_NUMBER ((uint)get_local_id(0) / LANES)

INLINE tile_shape a_shape(int rows, int depth, bool k_major)
{
    return (tile_shape){rows, depth, k_major, false, 8};
}

INLINE tile_shape b_shape(int cols, int depth, bool k_major)
{
    return (tile_shape){cols, depth, k_major, true, 8};
}

#if INSTRUCTION == PTL_CL_MMA_SYNC
#include "cl/tile/mma.cl"
#elif PTL_CL_IS_WMMA(INSTRUCTION)
#include "cl/tile/wmma.cl"
#elif PTL_CL_IS_MFMA(INSTRUCTION)
#include "cl/tile/mfma.cl"
#else
#include "cl/tile/dpas.cl"
#endif

/* Adds each a[i] times each b[j] to fragment i * cols + j of the accumulators. */
INLINE void mma(float *acc, const frag_a *a, int rows, const frag_b *b, int cols)
{
#ifdef FLUSHES_SUBNORMAL_INPUTS
    frag_a rest_of_a[MOST_FRAGMENTS];
    frag_b rest_of_b[MOST_FRAGMENTS];
    multiply_any_subnormals(acc, a, rest_of_a, rows, b, rest_of_b, cols);
    a = rest_of_a;
    b = rest_of_b;
#endif
    UNROLL_ON_GPU
    for (int turn = 0; turn < rows * cols; turn++) {
        /* Odd rows go backward, so that each instruction shares an operand with the one before. */
        const int i = turn / cols, j = i % 2 ? cols - 1 - turn % cols : turn % cols;
        multiply_fragment(acc + (i * cols + j) * ACC_SIZE, a[i], b[j]);
    }
}

/* The same for a warp tile of rows x cols fragments at `corner`, over the terms from `first` up to
 * `end`. */
INLINE void multiply_tiles(float *acc, shared_tile a, shared_tile b, uint2 corner, int rows,
                           int cols, int first, int end)
{
    UNROLL_ON_GPU
    for (int k = first; k < end; k += 16) {
        frag_a lefts[MOST_FRAGMENTS];
        frag_b rights[MOST_FRAGMENTS];
        UNROLL_ON_GPU
        for (int i = 0; i < rows; i++)
            lefts[i] = load_a(a, corner.x + 16 * i, k);
        UNROLL_ON_GPU
        for (int j = 0; j < cols; j++)
            rights[j] = load_b(b, corner.y + 16 * j, k);
        mma(acc, lefts, rows, rights, cols);
    }
}

/* The (row, column) of accumulator `index` in a warp tile that is `cols` fragments wide. */
INLINE int2 coord_in_warp_tile(int index, int cols)
{
    const int fragment = index / ACC_SIZE;
    return 16 * (int2)(fragment / cols, fragment % cols) + acc_coord(index % ACC_SIZE);
}

/* Rounds a fragment of accumulators to DTYPE, as the left operand of a further product. */
INLINE frag_a acc_to_a(const float *acc)
{
    uint words[ACC_SIZE / 2];
    UNROLL
    for (int i = 0; i < ACC_SIZE / 2; i++)
        words[i] = pack_pair(DTYPE, acc[2 * i], acc[2 * i + 1]);
    return words_to_a(words);
}

/* Each lane gives the largest, or the sum, of its own values in a row, and gets the whole row's. */
INLINE float row_max(float value)
{
    UNROLL
    for (int lanes = 1; lanes < ROW_LANES; lanes *= 2)
        value = fmax(value, from_other_lane(value, lanes * ROW_LANE_STEP));
    return value;
}

INLINE float row_sum(float value)
{
    UNROLL
    for (int lanes = 1; lanes < ROW_LANES; lanes *= 2)
        value += from_other_lane(value, lanes * ROW_LANE_STEP);
    return value;
}

INLINE uint row_or(uint bits)
{
    UNROLL
    for (int lanes = 1; lanes < ROW_LANES; lanes *= 2)
        bits |= as_uint(from_other_lane(as_float(bits), lanes * ROW_LANE_STEP));
    return bits;
}
