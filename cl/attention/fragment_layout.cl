/* Which scores and results a work-item holds when they are the tile layer's accumulators. A warp
 * has WARP_ROWS whole rows. softmax.cl says what each name means. */
#pragma once

#include "cl/tile/fragments.cl"

#define ROW_FRAGMENTS (WARP_ROWS / 16)
#define KEY_FRAGMENTS (KEYS / 16)
#define COL_FRAGMENTS (TILE_COLS / 16)
#define OWN_ROWS (ROW_FRAGMENTS * ACC_ROWS)
#define SCORES (WARP_ROWS * KEYS / LANES)
#define RESULTS (WARP_ROWS * TILE_COLS / LANES)
#define RUN ACC_RUN
#define ROW_ITEMS ROW_LANES
#define NEIGHBOURS ACC_NEIGHBOURS

INLINE int own_row(int index)
{
    const int in_fragment = acc_coord(index % ACC_ROWS * ACC_RUN).x;
    return WARP_NUMBER * WARP_ROWS + index / ACC_ROWS * 16 + in_fragment;
}

INLINE int row_index(int index, int cols)
{
    return index / (cols / 16 * ACC_SIZE) * ACC_ROWS + acc_row(index % ACC_SIZE);
}

INLINE int first_own_col(void)
{
    return acc_coord(0).y;
}

INLINE int col_distance(int index, int cols)
{
    return index / ACC_SIZE % (cols / 16) * 16 + acc_col_distance(index % ACC_SIZE);
}

INLINE void share_max(float *values, __local float *scratch)
{
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++)
        values[row] = row_max(values[row]);
}

INLINE void share_sum(float *values, __local float *scratch)
{
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++)
        values[row] = row_sum(values[row]);
}

#define weight_exp2 quick_exp2

#if INSTRUCTION == PTL_CL_MMA_SYNC
/* Within 2e-6 of its size, and with no branch, unlike the built-in. */
INLINE float logit_tanh(float x)
{
    const float square = x * x;
    const float near = x + x * square * (square * (2.0f / 15) - 1.0f / 3);
    const float far = 1 - 2 * quick_reciprocal(quick_exp2(x * (2 * M_LOG2E_F)) + 1);
    return square < 1.0f / 64 ? near : far;
}
#else
#define logit_tanh tanh
#endif
