/* plain.cl for a work-group of one item, as on a CPU. A fragment is one row, which is a vector. */
#pragma once

#include "cl/tile/patches.cl"

#define LANES 1
#define WARP_NUMBER 0
#define ACC_SIZE 16
#define ACC_ROWS 1
#define ACC_RUN 4

typedef struct frag_a {
    float terms[16];
} frag_a;

typedef frag_a left_stack[1][ROW_FRAGMENTS];

INLINE int2 acc_coord(int index)
{
    return (int2)(0, index);
}

#define acc_row(index) 0
#define acc_col_distance(index) (index)
#define add_up_rows(values, count, trades)

INLINE void make_left(left_stack lefts, int fragment, const float *values, int parts)
{
    vstore16(vload16(0, values), 0, lefts[0][fragment].terms);
}

/* As many as keep the multipliers busy. ROW_FRAGMENTS is a multiple of eight. */
#ifdef __AVX512F__
#define ROWS_AT_ONCE 8
#else
#define ROWS_AT_ONCE 4
#endif

/* For ROWS_AT_ONCE fragments from `first` on. */
INLINE void multiply_block(float *acc, left_stack *lefts, int first, int depth,
                           const __local float16 *lines, int pitch, int way)
{
    float16 sums[ROWS_AT_ONCE];
    UNROLL
    for (int i = 0; i < ROWS_AT_ONCE; i++)
        sums[i] = way == APART ? 0 : vload16(first + i, acc);
    UNROLL_ON_GPU
    for (int deep = 0; deep < depth; deep++) {
        _Pragma("unroll 4")
        for (int term = 0; term < 16; term++) {
            const float16 line = lines[(16 * deep + term) * pitch];
            UNROLL
            for (int i = 0; i < ROWS_AT_ONCE; i++)
                sums[i] += lefts[deep][0][first + i].terms[term] * line;
        }
    }
    UNROLL
    for (int i = 0; i < ROWS_AT_ONCE; i++)
        vstore16(way == APART ? sums[i] + vload16(first + i, acc) : sums[i], first + i, acc);
}

INLINE void multiply_floats(float *acc, left_stack *lefts, product_size size, float_tile tile,
                            uint k, int way)
{
    const __local float16 *lines = (const __local float16 *)tile.data + k * (tile.outers / 16);
    UNROLL_ON_GPU
    for (int first = size.first_fragment; first < size.fragments; first += ROWS_AT_ONCE) {
        UNROLL_ON_GPU
        for (int stack = 0; stack < size.stacks; stack++)
            multiply_block(acc + stack * STACK, lefts, first, size.depth, lines + stack,
                           tile.outers / 16, way);
    }
}
