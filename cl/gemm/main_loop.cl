/* The tiled GEMM for GPUs: one work-group makes one tile, keeping STAGES steps of k in a ring in
 * local memory. A unit supplies what unit_fma.cl has, and asks for the steps under #ifdef. */
#pragma once

#include "cl/gemm/epilogue.cl"
#include "cl/gemm/totals.cl"

/* Finished sums cross local memory a band of rows at a time. Stores to c are then coalesced
 * whatever the unit's register layout, and c's type costs one small loop, not a kernel. */
#define BAND_PITCH (TILE_N + 8)
#define BAND_FITS(parts) (TILE_M / (parts) * BAND_PITCH * 4 <= STAGES * STAGE_BYTES)
#define BAND_ROWS (TILE_M / (BAND_FITS(1) ? 1 : BAND_FITS(2) ? 2 : BAND_FITS(4) ? 4 : 16))

INLINE void fill_band(const float *acc, int top, __local float *band)
{
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i += RUN) {
        const int2 place = accumulator_coord(i);
        if (BAND_ROWS < TILE_M && (uint)(place.x - top) >= BAND_ROWS)
            continue;
        __local float *to = band + (place.x - top) * BAND_PITCH + place.y;
#if RUN == 4
        *(__local float4 *)to = (float4)(acc[i], acc[i + 1], acc[i + 2], acc[i + 3]);
#elif RUN == 2
        *(__local float2 *)to = (float2)(acc[i], acc[i + 1]);
#else
        *to = acc[i];
#endif
    }
}

INLINE void store_tile(const ptl_cl_gemm *p, const work *w, const float *acc, __local float *band,
                       __global void *c)
{
    const int col = (uint)get_local_id(0) % (TILE_N / 4) * 4;
    const long origin = w->origin[C] + inner_offset(p, w, C, min(col, w->cols - 1));
    NO_UNROLL
    for (int top = 0; top < (BAND_ROWS < TILE_M ? w->rows : 1); top += BAND_ROWS) {
        fill_band(acc, top, band);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int rows = min(BAND_ROWS, w->rows - top);
        NO_UNROLL
        for (int row = (uint)get_local_id(0) / (TILE_N / 4); row < rows;
             row += ITEMS / (TILE_N / 4)) {
            const float4 four = *(const __local float4 *)(band + row * BAND_PITCH + col);
            apply_epilogue(p, c, origin + outer_offset(p, w, C, top + row), w->cols - col, four);
        }
        if (BAND_ROWS < TILE_M)
            barrier(CLK_LOCAL_MEM_FENCE);
    }
}

/* A unit that converts its operands holds one step in registers on its way to the pipeline. One
 * that copies them asynchronously holds none. */
#define STEPS_AHEAD (STAGES - 1 + HELD_STEPS)

/* Puts the oldest held step into `slot`, and starts loading step `k`: to be held, or else straight
 * into `slot`. Both sides finish before either starts, or one would wait for the other's loads. */
INLINE void refill(unit_state *u, const ptl_cl_gemm *p, const work *w, const share *shares, long k,
                   __local uchar *stage)
{
#if HELD_STEPS > 0
    const long oldest = k - HELD_STEPS * TILE_K;
    if (oldest >= w->k_begin && oldest < w->k_end) {
        if (has_share(A))
            finish_loading(u, A, stage);
        if (has_share(B))
            finish_loading(u, B, stage);
    }
#endif
    if (k < w->k_end) {
        chunks a = find_chunks(p, w, A, &shares[A], k), b = find_chunks(p, w, B, &shares[B], k);
        if (has_share(A))
            start_loading(u, p, A, &shares[A], &a, stage);
        if (has_share(B))
            start_loading(u, p, B, &shares[B], &b, stage);
    }
#if HELD_STEPS == 0
    close_step();
#endif
}

#ifndef UNIT_ATTRIBUTES
#define UNIT_ATTRIBUTES
#endif

KERNEL UNIT_ATTRIBUTES __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
gemm(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
     __global void *c, const __global int *restrict tables)
{
    __local float4 memory[STAGES * STAGE_BYTES / 16] __attribute__((aligned(LOCAL_ALIGNMENT)));
    __local uchar *stages = (__local uchar *)memory;
    const work w = find_work(&p, tables, p.first_tile + get_group_id(0));
    /* What only the store needs waits here, not in registers. */
    __local work kept;
    if (get_local_id(0) == 0)
        kept = w;
    const share shares[2] = {find_share(&p, &w, A, a), find_share(&p, &w, B, b)};
    unit_state u;
#ifdef BEGINS_TILE
    begin_tile(&u, &p, &w, a, tables, stages);
#endif
    NO_UNROLL
    for (int step = 0; step < STEPS_AHEAD; step++)
        refill(&u, &p, &w, shares, w.k_begin + step * TILE_K,
               stages + max(step - HELD_STEPS, 0) * STAGE_BYTES);

    float acc[ACCUMULATORS];
    total totals[ACCUMULATORS] __attribute__((aligned(16)));
    int filled = 0, emptied = STAGES - 1;
    long k = w.k_begin;
    do {
        const bool is_first = k == w.k_begin;
        clear_accumulators(acc);
        NO_UNROLL
        for (const long stop = min(w.k_end, k + (long)p.flush_steps * TILE_K); k < stop;
             k += TILE_K) {
#if HELD_STEPS == 0
            await_step(&u, stages + filled * STAGE_BYTES);
#endif
            barrier(CLK_LOCAL_MEM_FENCE);
            multiply_step(&u, stages + filled * STAGE_BYTES, acc);
            refill(&u, &p, &w, shares, k + STEPS_AHEAD * TILE_K, stages + emptied * STAGE_BYTES);
#ifdef MULTIPLIES_ASYNCHRONOUSLY
            await_multiplies(acc);
#endif
            emptied = filled;
            filled = filled + 1 < STAGES ? filled + 1 : 0;
        }
        flush_accumulators(acc, totals, is_first, k >= w.k_end);
    } while (k < w.k_end);

    barrier(CLK_LOCAL_MEM_FENCE);
    const work finished = kept;
#ifdef NEEDS_REPAIR
    repair(&u, &p, &finished, a, b, stages, acc);
#endif
    store_tile(&p, &finished, acc, (__local float *)memory, c);
}
