/* How the warps of a unit on the tile layer share a tile: each has WARP_M x WARP_N of it. */
#pragma once

#include "cl/tile/fragments.cl"

#define ACCUMULATORS (WARP_M * WARP_N / LANES)
#define RUN ACC_RUN

INLINE uint2 warp_corner(void)
{
    const uint across = TILE_N / WARP_N;
    return (uint2)(WARP_NUMBER / across * WARP_M, WARP_NUMBER % across * WARP_N);
}

INLINE int2 accumulator_coord(int index)
{
    return as_int2(warp_corner()) + coord_in_warp_tile(index, WARP_N / 16);
}
