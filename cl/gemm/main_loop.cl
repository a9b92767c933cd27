/* The main loop for GPUs. One work-group makes one tile, and keeps a pipeline of STAGES steps of k
 * in local memory. The unit that includes this has defined what unit_fma.cl does, and asks for the
 * parts under #ifdef. */
#pragma once

#include "cl/gemm/gate.cl"
#include "cl/gemm/store_tile.cl"
#include "cl/gemm/totals.cl"

/* A unit that gains by it has a loop of its own for the steps that lie clear of all edges, and says
 * after how many of a step's terms that refills. */
#ifndef EARLY_TERMS
#define EARLY_TERMS TILE_K
#define HAS_WHOLE_LOOP 0
#else
#define HAS_WHOLE_LOOP (IS_LARGE_TILE && HAS_EVEN_TERMS && !IS_PAIRS(A) && !CARRIES)
#endif

/* A unit that converts its operands holds one step in registers on its way to the pipeline. One
 * that copies them asynchronously holds none. */
#define STEPS_AHEAD (STAGES - 1 + HELD_STEPS)

/* Puts the oldest held step into `stage`, and starts loading step `k`: to be held, or else straight
 * into `stage`. Both sides finish before either starts, or one would wait for the other's loads. */
INLINE void refill(unit_state *u, const ptl_cl_gemm *p, const work *w, const operand *operands,
                   bool is_whole, long k, __local uchar *stage)
{
#if HELD_STEPS > 0
    const long oldest = k - HELD_STEPS * TILE_K;
    if (is_whole || (oldest >= w->k_begin && oldest < w->k_end)) {
#if IS_PAIRS(A)
        store_pair_products(u, stage);
#else
        if (has_pieces(shape_of(A)))
            finish_loading(u, p, A, stage);
#endif
        if (has_pieces(shape_of(B)))
            finish_loading(u, p, B, stage);
    }
#endif
    if (is_whole || k < w->k_end) {
        global_tile a =
            is_whole ? find_whole_step(p, A, &operands[A], k) : find_step(p, w, A, &operands[A], k);
        global_tile b =
            is_whole ? find_whole_step(p, B, &operands[B], k) : find_step(p, w, B, &operands[B], k);
#if IS_PAIRS(A)
        load_factors(&u->pair, p, k, w->k_end, stage);
#else
        if (has_pieces(shape_of(A)))
            start_loading(u, p, A, &a, k, stage);
#endif
        if (has_pieces(shape_of(B)))
            start_loading(u, p, B, &b, k, stage);
    }
#if HELD_STEPS == 0
    close_step();
#endif
}

/* Multiplies the step at k, and refills the stage that was emptied last. A whole step's refill has
 * no branch, so the compiler can spread it among the multiplying. */
INLINE void take_step(unit_state *u, const ptl_cl_gemm *p, const work *w, const operand *operands,
                      bool is_whole, long k, __local uchar *stages, int2 *filled_and_emptied,
                      float *acc)
{
    const int2 at = *filled_and_emptied;
    __local uchar *filled = stages + at.x * STAGE_BYTES;
#if HELD_STEPS == 0
    await_step(u, filled);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    const int early = is_whole ? EARLY_TERMS : TILE_K;
    multiply_terms(u, filled, 0, early, acc);
    refill(u, p, w, operands, is_whole, k + STEPS_AHEAD * TILE_K, stages + at.y * STAGE_BYTES);
    if (early < TILE_K)
        multiply_terms(u, filled, early, TILE_K, acc);
#ifdef MULTIPLIES_ASYNCHRONOUSLY
    await_multiplies(acc);
#endif
    *filled_and_emptied = (int2)(at.x + 1 < STAGES ? at.x + 1 : 0, at.x);
}

/* The launch for marked tiles has the marking unit's arguments, but needn't flush as often. */
#define FLUSH_TERMS(p) (MARKS == PTL_CL_READS_MARKS ? PTL_CL_FMA_FLUSH_TERMS : (p)->flush_terms)

#ifndef UNIT_ATTRIBUTES
#define UNIT_ATTRIBUTES
#endif

KERNEL UNIT_ATTRIBUTES __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
gemm(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
     __global void *c, const __global int *restrict tables
#if CARRIES
     ,
     __global uchar *workspace
#endif
#if MARKS || GATE
     ,
     __global uchar *marks
#endif
     ,
     const __global void *bias)
{
#if !MARKS && !GATE
    __global uchar *marks = 0;
#endif
    if (MARKS == PTL_CL_READS_MARKS && !marks[get_group_id(0)])
        return;
    if (is_gate_shut(marks)) {
        if (MARKS == PTL_CL_WRITES_MARKS && get_local_id(0) == 0)
            marks[get_group_id(0)] = false;
        return;
    }
    __local float4 memory[STAGES * STAGE_BYTES / 16] __attribute__((aligned(LOCAL_ALIGNMENT)));
    __local uchar *stages = (__local uchar *)memory;
    work w = find_work(&p, tables, p.first_tile + get_group_id(0));
#if CARRIES
    w.k_begin = min(w.k_end, w.k_begin + p.first_term);
    w.k_end = min(w.k_end, w.k_begin + p.launch_terms);
#else
    __global uchar *workspace = 0;
#endif
    /* What only the epilogue needs waits here, not in registers. */
    __local work kept;
    if (get_local_id(0) == 0)
        kept = w;
    const operand operands[2] = {find_operand(&p, &w, A, a), find_operand(&p, &w, B, b)};
    unit_state u;
#if IS_PAIRS(A)
    find_own_pair(&u.pair, &p, &w, a);
#endif
#ifdef BEGINS_TILE
    begin_tile(&u, &p, &w, tables, stages);
#endif
#if HAS_WHOLE_LOOP
    const long whole_end = has_whole_steps(&p, &w) ? w.k_end - STEPS_AHEAD * TILE_K : 0;
#endif
    NO_UNROLL
    for (int step = 0; step < STEPS_AHEAD; step++)
        refill(&u, &p, &w, operands, false, w.k_begin + step * TILE_K,
               stages + max(step - HELD_STEPS, 0) * STAGE_BYTES);

    float acc[ACCUMULATORS];
    total totals[ACCUMULATORS] __attribute__((aligned(16)));
    int2 place = (int2)(0, STAGES - 1);
    long k = w.k_begin;
    bool is_first = true;
    do {
        clear_accumulators(acc);
#ifdef LAGS
        clear_lag(&u);
#endif
        const long stop = min(w.k_end, k + FLUSH_TERMS(&p));
#if HAS_WHOLE_LOOP
        NO_UNROLL
        for (int left = max(min(stop, whole_end) - k, 0L) / TILE_K; left > 0; left--, k += TILE_K)
            take_step(&u, &p, &w, operands, true, k, stages, &place, acc);
#endif
        NO_UNROLL
        for (; k < stop; k += TILE_K)
            take_step(&u, &p, &w, operands, false, k, stages, &place, acc);
#ifdef LAGS
        catch_up(&u, acc);
#endif
        flush_accumulators(acc, totals, is_first, k >= w.k_end);
        is_first = false;
    } while (k < w.k_end);

    barrier(CLK_LOCAL_MEM_FENCE);
    work finished = kept;
#if MARKS == PTL_CL_WRITES_MARKS
    const bool is_sound = vouch_for_sums(&u, &p, &finished, a, b, stages, acc);
    if (get_local_id(0) == 0)
        marks[get_group_id(0)] = !is_sound;
    finished.rows = is_sound ? finished.rows : 0;
#elif defined(REPAIRS_SUMS)
    vouch_for_sums(&u, &p, &finished, a, b, stages, acc);
#endif
    store_tile(&p, alpha_behind_gate(&p, marks), &finished, acc,
               (slab){(__local float *)memory, TILE_N}, c, bias, workspace);
}
