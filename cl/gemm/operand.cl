/* Operand: where a tile's values come from. Views and stored blocks are read at the schedule's
 * offsets; a row of pair products is two rows of a view, multiplied as they are loaded. */
#pragma once

#include "cl/gemm/schedule.cl"
#include "cl/tile/tiles.cl"

#if MODE == PTL_CL_DENSE || MODE == PTL_CL_PAIRS
#include "cl/gemm/schedule_dense.cl"
#else
#include "cl/gemm/schedule_sparse.cl"
#endif

#define IS_PAIRS(side) (MODE == PTL_CL_PAIRS && (side) == A)
#define K_MAJOR(side) ((side) == A ? A_K_MAJOR : B_K_MAJOR)
#define TILE_OUTER(side) ((side) == A ? TILE_M : TILE_N)

INLINE int outer_count(const work *w, int side)
{
    return side == A ? w->rows : w->cols;
}

INLINE long pairs_before(int i, int width)
{
    return (long)i * (2L * width - i - 1) / 2;
}

/* The rows i < j of pair number `pair`, counted in row-major order. */
INLINE int2 find_pair(long pair, int width)
{
    int low = 0, high = width - 1;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (pairs_before(middle, width) <= pair)
            low = middle;
        else
            high = middle;
    }
    return (int2)(low, low + 1 + (int)(pair - pairs_before(low, width)));
}
