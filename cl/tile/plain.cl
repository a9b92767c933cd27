/* Fragments of f32 for plain multiply-add on a GPU, for floats.cl. A fragment has eight rows, and a
 * lane four neighbours in one. Lanes trade values through local memory, so the whole group must
 * make each call together. */
#pragma once

#include "cl/tile/patches.cl"

/* Whether products that are unrolled in full would overflow NVIDIA's instruction cache. */
#ifndef HAS_LONG_LOOPS
#define HAS_LONG_LOOPS 0
#endif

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

/* Four fragments trade their quads transposed, so that a load has one term of four rows. Each row
 * then keeps its bank of NVIDIA's registers, and far fewer multiply-adds wait for an operand. */
#define TRANSPOSED_FRAGMENTS (ROW_FRAGMENTS / 4 * 4)

INLINE float4 quad_to_trade(const float4 *rows, int fragment)
{
    if (fragment >= TRANSPOSED_FRAGMENTS)
        return rows[fragment];
    const float4 *four = rows + fragment / 4 * 4;
    const float16 terms = ((float16)(four[0], four[1], four[2], four[3])).s048c159d26ae37bf;
    const float8 two = fragment & 2 ? terms.hi : terms.lo;
    return fragment & 1 ? two.hi : two.lo;
}

/* A loop of its own, as Mesa would not unroll one over all the sums. */
INLINE void multiply_column(float *acc, float (*traded)[4], int term, int j, float right)
{
    UNROLL_ON_GPU
    for (int down = 0; down < ROW_FRAGMENTS; down++) {
        /* Odd columns go backward, so that each instruction shares an operand with the last. */
        const int i = j % 2 ? ROW_FRAGMENTS - 1 - down : down;
        const float left =
            i < TRANSPOSED_FRAGMENTS ? traded[i / 4 * 4 + term][i % 4] : traded[i][term];
        acc[j / 4 * STACK + 4 * i + j % 4] += left * right;
    }
}

/* For the traded rows' quad number `which`. */
INLINE void multiply_quad(float *acc, float_tile tile, int stacks, uint k, int which)
{
    const __local float4 *lines =
        (const __local float4 *)tile.data + ((k + 4 * which) * tile.outers + acc_coord(0).y) / 4;
    float traded[ROW_FRAGMENTS][4];
    UNROLL_ON_GPU
    for (int i = 0; i < ROW_FRAGMENTS; i++)
        vstore4(traded_row(tile.trades, i)[which], 0, traded[i]);
    UNROLL_ON_GPU
    for (int term = 0; term < 4; term++) {
        float line[16];
        UNROLL_ON_GPU
        for (int stack = 0; stack < stacks; stack++)
            vstore4(lines[term * (tile.outers / 4) + 4 * stack], stack, line);
        UNROLL_ON_GPU
        for (int j = 0; j < 4 * stacks; j++)
            multiply_column(acc, traded, term, j, line[j]);
    }
}

INLINE void multiply_sixteen_terms(float *acc, left_stack lefts, int stacks, float_tile tile,
                                   uint k)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_CALLS(i, ROW_FRAGMENTS,
                 traded_row(tile.trades, i)[acc_coord(0).y / 4] = quad_to_trade(lefts[0], i));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tile.is_unneeded)
        return;
#ifdef SPARES_REGISTERS
    NO_UNROLL
#elif ON_NVIDIA && HAS_LONG_LOOPS
#pragma unroll 2
#else
    UNROLL_ON_GPU
#endif
    for (int which = 0; which < 4; which++)
        multiply_quad(acc, tile, stacks, k, which);
}

INLINE void multiply_floats(float *acc, left_stack *lefts, product_size size, float_tile tile,
                            uint k, int way)
{
    UNROLL_CALLS(deep, size.depth,
                 multiply_sixteen_terms(acc, lefts[deep], size.stacks, tile, k + 16 * deep));
}
