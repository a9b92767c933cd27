/* Stores a work-item's results in one row. The including file supplies a layout: see softmax.cl. */
#pragma once

#include "cl/tile/elements.cl"

/* The first `count` of RUN results. */
INLINE void store_run(int dtype, bool is_aligned, __global void *data, long offset, long stride,
                      int count, const float *results, float factor)
{
    const float4 values =
        factor * (float4)(results[0], results[1], results[RUN - 2], results[RUN - 1]);
    const uint4 bits = dtype == PTL_CL_F32 ? as_uint4(values) : to_bits(dtype, values);
    if (!is_aligned)
        store_strided(dtype, data, offset, stride, min(count, RUN), bits);
#if RUN == 4
    else if (count > 0)
        store_quad(dtype, data, offset, bits);
#else
    else if (count > 0 && dtype == PTL_CL_F32)
        *(__global uint2 *)((__global uint *)data + offset) = bits.xy;
    else if (count > 0)
        *(__global uint *)((__global ushort *)data + offset) = pack_pair(dtype, values.x, values.y);
#endif
}

/* `offset` is that of the tile's first column, of which `cols` exist. */
INLINE void store_row(int dtype, bool is_aligned, __global void *data, long offset, long stride,
                      int cols, int row, const float *results, float factor)
{
    const long step = is_aligned ? 1 : stride;
    offset += first_own_col() * step;
    cols -= first_own_col();
    UNROLL_CALLS(
        run, RESULTS / RUN,
        store_run(dtype, is_aligned, data, offset + col_distance(run * RUN, TILE_COLS) * step, step,
                  row_index(run * RUN, TILE_COLS) == row ? cols - col_distance(run * RUN, TILE_COLS)
                                                         : 0,
                  results + run * RUN, factor));
}
