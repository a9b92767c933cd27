/* How the main loop's finished tile reaches c, by way of local memory. */
#pragma once

#include "cl/gemm/epilogue.cl"

/* The slab takes the place of the stages. */
#define SLAB_FITS(parts) (SLAB_BYTES(TILE_M / (parts), TILE_N) <= STAGES * STAGE_BYTES)
#define SLAB_ROWS (TILE_M / (SLAB_FITS(1) ? 1 : SLAB_FITS(2) ? 2 : SLAB_FITS(4) ? 4 : 16))

/* A sum that would outlast a watchdog takes several launches. Between them, each work-group keeps
 * its tile in the work space. Returns whether the four sums at `at` are now whole. */
INLINE bool carry_sums(const ptl_cl_gemm *p, __global uchar *workspace, int2 at, float4 *sums)
{
    __global float4 *carried = (__global float4 *)(workspace + p->carry_offset) +
                               ((get_group_id(0) * TILE_M + at.x) * TILE_N + at.y) / 4;
    if (p->first_term > 0)
        *sums += *carried;
    if (!p->ends_sums)
        *carried = *sums;
    return p->ends_sums;
}

/* The usual case, in which several rows can be on their way at once. */
INLINE void store_whole_quads(const ptl_cl_gemm *p, float alpha, slab results, int rows,
                              __global void *c, long offset)
{
    int2 at = first_quad(results);
    offset += at.x * p->c.outer_stride;
    _Pragma("unroll 4")
    for (; at.x < rows; at.x += QUAD_ROW_STEP(TILE_N)) {
        store_quad(DTYPE, c, offset, to_bits(DTYPE, alpha * take_quad(results, at)));
        offset += QUAD_ROW_STEP(TILE_N) * p->c.outer_stride;
    }
}

/* A unit of 16-bit types rounds plain results before they cross local memory, which halves that
 * traffic. */
#ifndef ROUNDS_FIRST
#define ROUNDS_FIRST 0
#endif
#define ROUNDED_PITCH (TILE_N + 8)

#if ROUNDS_FIRST && !CARRIES && !IS_FUSED && ITEMS % TILE_N == 0 && \
    TILE_M * ROUNDED_PITCH * 2 <= STAGES * STAGE_BYTES
/* Moves `width` neighbours at a time, which is 8 or 1. */
INLINE void copy_rounded(const ptl_cl_gemm *p, const work *w, const __local ushort *rounded,
                         int width, __global ushort *c)
{
    const uint item = get_local_id(0), across = TILE_N / width;
    const int col = item % across * width;
    if (col >= w->cols)
        return;
    int row = item / across;
    c += w->origin[C] + inner_offset(p, w, C, col) + row * p->c.outer_stride;
    _Pragma("unroll 4")
    for (; row < w->rows; row += ITEMS / across, c += ITEMS / across * p->c.outer_stride) {
        const __local ushort *from = rounded + row * ROUNDED_PITCH + col;
        if (width == 8)
            *(__global uint4 *)c = *(const __local uint4 *)from;
        else
            *c = *from;
    }
}

/* False if the results need more than rounding, or quads suit c better. */
INLINE bool store_rounded(const ptl_cl_gemm *p, float alpha, const work *w, const float *acc,
                          __local ushort *rounded, __global void *c)
{
    const bool has_chunks = p->c.vector_width >= 8 && w->cols % 8 == 0;
    if (p->c_dtype != DTYPE || p->beta != 0 || (!has_chunks && p->c.vector_width >= 4))
        return false;
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i += RUN) {
        const int2 at = accumulator_coord(i);
        __local uint *to = (__local uint *)(rounded + at.x * ROUNDED_PITCH + at.y);
        const uint first = pack_pair(DTYPE, alpha * acc[i], alpha * acc[i + 1]);
#if RUN == 4
        *(__local uint2 *)to =
            (uint2)(first, pack_pair(DTYPE, alpha * acc[i + 2], alpha * acc[i + 3]));
#else
        *to = first;
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (has_chunks)
        copy_rounded(p, w, rounded, 8, c);
    else
        copy_rounded(p, w, rounded, 1, c);
    return true;
}
#else
#define store_rounded(p, alpha, w, acc, rounded, c) false
#endif

INLINE void store_tile(const ptl_cl_gemm *p, float alpha, const work *w, const float *acc,
                       slab results, __global void *c, const __global void *bias,
                       __global uchar *workspace)
{
    if (store_rounded(p, alpha, w, acc, (__local ushort *)results.data, c))
        return;
    const int2 first = first_quad(results);
    const long origin = w->origin[C] + inner_offset(p, w, C, min(first.y, w->cols - 1));
    const bool is_usual = IS_LARGE_TILE && !CARRIES && !ON_CPU && !IS_FUSED &&
                          p->c_dtype == DTYPE && p->beta == 0 && p->c.vector_width >= 4 &&
                          first.y + 4 <= w->cols;
    NO_UNROLL
    for (int top = 0; top < (SLAB_ROWS < TILE_M ? w->rows : 1); top += SLAB_ROWS) {
        UNROLL
        for (int i = 0; i < ACCUMULATORS; i += RUN) {
            const int2 at = accumulator_coord(i) - (int2)(top, 0);
            if (SLAB_ROWS == TILE_M || (uint)at.x < SLAB_ROWS)
                put_run(results, at, acc + i, RUN);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int rows = min(SLAB_ROWS, w->rows - top);
        if (is_usual)
            store_whole_quads(p, alpha, results, rows, c, origin + outer_offset(p, w, C, top));
        const long bias_origin = find_bias(p, w->batch);
        uint4 added = 0;
        NO_UNROLL
        for (int2 at = first; !is_usual && at.x < rows; at.x += QUAD_ROW_STEP(TILE_N)) {
            float4 sums = take_quad(results, at);
            /* A work-item keeps its columns, so it loads a bias whose rows are alike only once. */
            if (IS_FUSED && (at.x == first.x || p->bias.outer_stride != 0))
                added = load_bias(p, bias, bias_origin, w->first_row + top + at.x,
                                  w->first_col + at.y, w->cols - at.y);
            if (!CARRIES || carry_sums(p, workspace, at + (int2)(top, 0), &sums))
                apply_epilogue(p, alpha, c, origin + outer_offset(p, w, C, top + at.x),
                               w->cols - at.y, sums, added);
        }
        if (SLAB_ROWS < TILE_M)
            barrier(CLK_LOCAL_MEM_FENCE);
    }
}
