/* Fragments of f32 for plain multiply-add on a GPU, for floats.cl. A fragment has eight rows, and a
 * lane four neighbours in one. Lanes trade values through local memory, so the whole group must
 * make each call together. */
#pragma once

#include "cl/tile/patches.cl"

#define LANES 32
#define WARP_NUMBER ((uint)get_local_id(0) / LANES)
#define ACC_SIZE 4
#define ACC_ROWS 1
#define ACC_RUN 4

/* The padding puts neighbouring rows in different banks. */
#define TRADED_PITCH 5
#define TRADED_QUADS (ITEMS / 4 * ROW_FRAGMENTS * TRADED_PITCH)

typedef float4 left_stack[1][ROW_FRAGMENTS];

/* A load costs NVIDIA half if lanes one apart, or else two apart, share their addresses. */
INLINE int2 acc_coord(int index)
{
    const uint lane = (uint)get_local_id(0) % LANES;
    return (int2)(lane / 8 * 2 + lane % 2, lane / 2 % 4 * 4 + index);
}

#define acc_row(index) 0
#define acc_col_distance(index) (index)

INLINE __local float4 *traded_row(__local float4 *trades, int fragment)
{
    return trades + ((WARP_NUMBER * ROW_FRAGMENTS + fragment) * 8 + acc_coord(0).x) * TRADED_PITCH;
}

INLINE void add_up_rows(float *values, int count, __local float4 *trades)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++)
        ((__local float *)traded_row(trades, i))[acc_coord(0).y / 4] = values[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++)
        values[i] = sum_of_four(*traded_row(trades, i));
}

INLINE void make_left(left_stack lefts, int fragment, const float *values, int parts)
{
    lefts[0][fragment] = vload4(0, values);
}

/* For the traded rows' quad number `which`, and `stacks` of the tile from `first` on. */
INLINE void multiply_quad(float4 *sums, float_tile tile, int first, int stacks, uint k, int which)
{
    const __local float4 *lines =
        (const __local float4 *)tile.data + ((k + 4 * which) * tile.outers + acc_coord(0).y) / 4;
    float terms[ROW_FRAGMENTS][4];
    UNROLL_ON_GPU
    for (int i = 0; i < ROW_FRAGMENTS; i++)
        vstore4(traded_row(tile.trades, i)[which], 0, terms[i]);
    UNROLL_ON_GPU
    for (int turn = 0; turn < 4 * stacks; turn++) {
        const int term = turn / stacks, stack = turn % stacks;
        const float4 line = lines[term * (tile.outers / 4) + 4 * (first + stack)];
        UNROLL_ON_GPU
        for (int i = 0; i < ROW_FRAGMENTS; i++)
            sums[stack * ROW_FRAGMENTS + i] += terms[i][term] * line;
    }
}

INLINE void multiply_stacks(float *acc, float_tile tile, int first, int stacks, uint k, int way)
{
    float4 sums[4 * ROW_FRAGMENTS];
    float *own = acc + first * STACK;
    UNROLL_ON_GPU
    for (int i = 0; i < stacks * ROW_FRAGMENTS; i++)
        sums[i] = way == APART ? 0 : vload4(i, own);
    NO_UNROLL
    for (int which = 0; which < 4; which++)
        multiply_quad(sums, tile, first, stacks, k, which);
    UNROLL_ON_GPU
    for (int i = 0; i < stacks * ROW_FRAGMENTS; i++)
        vstore4(way == APART ? vload4(i, own) + sums[i] : sums[i], i, own);
}

/* Summed apart, two stacks go at a time, which spares registers. */
INLINE void multiply_sixteen_terms(float *acc, left_stack lefts, int stacks, float_tile tile,
                                   uint k, int way)
{
    const int at_once = way == APART ? min(stacks, 2) : stacks;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_CALLS(i, ROW_FRAGMENTS, traded_row(tile.trades, i)[acc_coord(0).y / 4] = lefts[0][i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_CALLS(i, stacks / at_once, multiply_stacks(acc, tile, i * at_once, at_once, k, way));
}

INLINE void multiply_floats(float *acc, left_stack *lefts, product_size size, float_tile tile,
                            uint k, int way)
{
    UNROLL_CALLS(deep, size.depth,
                 multiply_sixteen_terms(acc, lefts[deep], size.stacks, tile, k + 16 * deep, way));
}
