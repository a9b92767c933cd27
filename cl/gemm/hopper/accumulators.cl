/* A warp group's share of a GEMM's tile: WARP_M x WARP_N outputs, in pieces of 64 x MMA_N. */
#pragma once

#include "cl/tile/wgmma.cl"

#define ACCUMULATORS (WARP_M * WARP_N / 128)

INLINE void pin_accumulators(float *acc)
{
    pin_registers(acc, ACCUMULATORS);
}

INLINE void await_multiplies(float *acc)
{
    await_all_multiplies();
    pin_accumulators(acc);
}

#if WARP_N != TILE_N
#error "warp groups share a tile by its rows"
#endif

/* The (row, column) of accumulator `index` in the warp tile. The next continues that row. */
INLINE int2 warp_tile_coord(int index)
{
    return (int2)(index / (WARP_N / 2) * 64 + WARP % 4 * 16 + index % 4 / 2 * 8 + LANE / 4,
                  index % (WARP_N / 2) / 4 * 8 + LANE % 4 * 2 + index % 2);
}
