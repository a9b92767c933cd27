/* Plain multiply-add on split.cl's panels, for values that the tensor cores can't take.
 *
 * A warp keeps its 16 rows, but in wgmma's layout local memory couldn't feed it. So a lane takes
 * every second row and every sixteenth of b's lines. Each load then serves eight sums, and
 * neighbouring lanes share addresses, which halves a load's cost. */
#pragma once

#include "cl/gemm/hopper/split.cl"

#define OWN_ROWS 8
#define OWN_ROW(index) (LANE % 2 + 2 * (index))
#define OWN_LINE(index) (LANE / 2 + 16 * (index))

INLINE void multiply_plainly(const __local uchar *stage, float *acc)
{
    /* The addresses of chunk 0, from which the swizzle leads to the others. */
    const uint b_place = HIGH_PANEL(stage) + swizzled(8, OWN_LINE(0), 0);
    uint places[OWN_ROWS];
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++)
        places[row] = A_PANEL(stage) + chunk_place(A, WARP * 16 + OWN_ROW(row), 0);
    NO_UNROLL
    for (uint along = 0; along < 4 * TILE_K; along += 16) {
        float4 a[OWN_ROWS];
        UNROLL
        for (int row = 0; row < OWN_ROWS; row++)
            a[row] = as_float4(load_chunk(places[row] ^ along));
        UNROLL
        for (int line = 0; line < TILE_N / 16; line++) {
            const float4 b = as_float4(load_chunk((b_place ^ along) + 16 * 128 * line));
            UNROLL
            for (int row = 0; row < OWN_ROWS; row++) {
                const float4 x = a[row];
                float *sum = &acc[line * OWN_ROWS + row];
                *sum = fma(x.w, b.w, fma(x.z, b.z, fma(x.y, b.y, fma(x.x, b.x, *sum))));
            }
        }
    }
}

/* Brings plain sums into wgmma's layout, through the stages, which must be idle. */
#define PLAIN_PITCH (TILE_N + 8)
#if TILE_M * PLAIN_PITCH * 4 > STAGES * STAGE_BYTES
#error "a tile's sums must fit the stages"
#endif
INLINE void rearrange_plain_sums(__local uchar *stages, float *acc)
{
    __local float *tile = (__local float *)stages;
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        tile[(WARP * 16 + OWN_ROW(i % OWN_ROWS)) * PLAIN_PITCH + OWN_LINE(i / OWN_ROWS)] = acc[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++) {
        const int2 at = warp_tile_coord(i);
        acc[i] = tile[(WARP / 4 * WARP_M + at.x) * PLAIN_PITCH + at.y];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
