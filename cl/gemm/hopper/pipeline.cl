/* The tiled GEMM for f16 and bf16 on Hopper. Work-groups stay for many tiles. Producer warps
 * have TMA fill a pipeline stages, also while the warp groups store the tile before;
 * they multiply straight from the pipeline. */
#include "cl/gemm/gate.cl"
#include "cl/gemm/hopper/epilogue.cl"
#include "cl/gemm/hopper/pieces.cl"
#include "cl/gemm/hopper/producer.cl"
#include "cl/gemm/totals.cl"

/* Adds to the accumulators, or else replaces them. */
#define MULTIPLY(n, acc, a_description, b_description, adds)                           \
    __asm__ volatile(                                                                  \
        "{\n.reg .pred adds;\nsetp.ne.b32 adds, %[adding], 0;\n" WGMMA(                \
            n, DEPTH_AND_TYPES) "%[a], %[b], adds, 1, 1, %[a_across], %[b_across];\n}" \
        : BIND_ACCUMULATORS(n, acc)                                                    \
        : [a] "l"(a_description), [b] "l"(b_description), [adding] "r"(adds),          \
          [a_across] "n"(!A_K_MAJOR), [b_across] "n"(!B_K_MAJOR))

/* A line's last tile may be half empty, and then takes half the time. */
#define HAS_HALF_TILES (IS_SPARSE(C) && WARP_N == 256)

/* With more than one block in a step, some may be absent, and their instructions are skipped. */
#define SKIPS (IS_SPARSE(B) && GROUP_LINES * WINDOW_CELLS > 1)

INLINE ulong describe_at(uint panel, int side, uint outer, uint k)
{
    const uint strip = STRIP(side);
    if (IS_SPARSE(side))
        return describe_panel(panel + (outer / BOX * WINDOW_CELLS + k / BOX) * BOX * BOX * 2 +
                                  k % BOX * 2 * (K_MAJOR(side) ? 1 : BOX),
                              2 * BOX);
    if (K_MAJOR(side))
        return describe_panel(panel + (outer * TILE_K + k) * 2, 2 * TILE_K);
    return describe_panel(panel + (outer * TILE_K + k * strip) * 2, 2 * strip);
}

INLINE void multiply_piece(uint a, uint b, int n, int k_begin, int k_end, int step, bool is_half,
                           float *acc)
{
    UNROLL
    for (int k = k_begin; k < k_end; k += 16) {
        UNROLL
        for (int m = 0; m < WARP_M; m += 64) {
            float *piece = acc + (m / 64 * WARP_N + n) / 2;
#if HAS_HALF_TILES
            if (is_half) {
                MULTIPLY(128, piece, describe_at(a, A, m, k), describe_at(b, B, n, k), step | k);
                continue;
            }
#endif
            MULTIPLY(MMA_N, piece, describe_at(a, A, m, k), describe_at(b, B, n, k), step | k);
        }
    }
}

INLINE void multiply_step(__local pipeline *stages, uint stage, uint group, int step, bool is_half,
                          float *acc)
{
    const uint a = panel_address(stages, stage, A) + group * WARP_M * TILE_K * 2;
    const uint b = panel_address(stages, stage, B);
#if SKIPS
    const uint2 all = stages->notices[stage].stored;
    const ulong stored =
        as_ulong((uint2)(warp_uniform(all.x), SQUARES > 32 ? warp_uniform(all.y) : 0));
    UNROLL
    for (int k = 0; k < TILE_K; k += BOX) {
        UNROLL
        for (int n = 0; n < WARP_N; n += MMA_N) {
            if (stored >> (n / BOX * WINDOW_CELLS + k / BOX) & 1) {
                open_multiplies();
                multiply_piece(a, b, n, k, k + BOX, 1, false, acc);
                close_multiplies();
            }
        }
    }
#else
    open_multiplies();
    multiply_piece(a, b, 0, 0, TILE_K, step, is_half, acc);
    close_multiplies();
#endif
}

INLINE void release_stage(__local pipeline *stages, uint stage)
{
    if (LANE == 0)
        arrive(SHARED(&stages->empty[stage]));
}

INLINE void sum_stretch(const ptl_cl_gemm *p, const destination *to, __local pipeline *stages,
                        cursor *next, uint group, int steps, bool is_half, tile_bias *bias,
                        float *acc)
{
    uint previous = 0;
    NO_UNROLL
    for (int step = 0; step < steps; step++) {
        await_phase(SHARED(&stages->full[next->stage]), next->phase);
        multiply_step(stages, next->stage, group, step, is_half, acc);
        /* Each step has a stored block, so this covers all of the step before. */
        await_all_but_last_multiplies();
        if (step > 0)
            release_stage(stages, previous);
        previous = next->stage;
        advance(next);
    }
    /* The last step hides the wait for this. */
    load_columns(p, to, bias);
    await_multiplies(acc);
    if (steps > 0)
        release_stage(stages, previous);
}

INLINE void consume(const ptl_cl_gemm *p, __local pipeline *stages, uint group, __global void *c,
                    const __global void *bias, float alpha, __global ulong *maps,
                    __global float4 *workspace)
{
    const ulong c_map = (ulong)map_of(p, maps, C);
    cursor next = {0, 0};
    uint squares_done = 0;
    for (;;) {
        await_phase(SHARED(&stages->full[next.stage]), next.phase);
        const destination to = stages->notices[next.stage].to;
        const int steps = warp_uniform(to.steps);
        if (steps < 0)
            break;
        if (steps == 0) {
            __asm__ volatile("bar.warp.sync -1;" ::: "memory");
            release_stage(stages, next.stage);
            advance(&next);
        }
        if (LOADS_OLD)
            prefetch_old(p, &to, group, c);
        tile_bias added = {bias};
        float acc[ACCUMULATORS];
        total totals[ACCUMULATORS];
        int done = 0;
        do {
            const int stretch = FLUSHES ? min(steps - done, p->flush_terms / TILE_K) : steps;
            /* Otherwise the first instruction replaces them. */
            if (IS_SPARSE(B) || HAS_HALF_TILES)
                clear_accumulators(acc);
            pin_accumulators(acc);
            if (HAS_HALF_TILES && warp_uniform(to.entry_count) * WINDOW <= WARP_N / 2)
                sum_stretch(p, &to, stages, &next, group, stretch, true, &added, acc);
            else
                sum_stretch(p, &to, stages, &next, group, stretch, false, &added, acc);
            if (FLUSHES)
                flush_accumulators(acc, totals, done == 0, done + stretch == steps);
            done += stretch;
        } while (FLUSHES && done < steps);
#if CUTS_TILES
        if (warp_uniform(to.cut_tile >= 0) && !join_pieces(p, &to, group, acc, maps, workspace))
            continue;
#endif
        store_warp_tile(p, alpha, &to, &added, acc, group, stages->staging[group], &squares_done, c,
                        c_map);
    }
    /* Local memory must outlast TMA's reading of it. */
    if (STORES_BOXES)
        __asm__ volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
gemm(const ptl_cl_gemm p, const __global element *a, const __global element *b, __global void *c,
     const __global int *restrict tables, __global ulong *maps
#if CUTS_TILES || GATE
     ,
     __global void *extra
#endif
     ,
     const __global void *bias)
{
#if !CUTS_TILES && !GATE
    __global void *extra = 0;
#endif
    if (is_gate_shut(extra))
        return;
    __local pipeline stages __attribute__((aligned(LOCAL_ALIGNMENT)));
    const uint group = warp_uniform(WARP / 4);
    if (get_local_id(0) == 0) {
        UNROLL
        for (int stage = 0; stage < STAGES; stage++) {
            init_barrier(SHARED(&stages.full[stage]), 1);
            init_barrier(SHARED(&stages.empty[stage]), 4 * CONSUMERS);
        }
        publish_local_writes();
    }
    if (group == CONSUMERS) {
#ifdef PRODUCER_REGISTERS
        KEEP_REGISTERS(PRODUCER_REGISTERS);
        if (warp_uniform(WARP % 4) >= PRODUCERS)
            return;
#endif
        produce(&p, &stages, a, b, tables, maps);
    } else {
#ifdef CONSUMER_REGISTERS
        TAKE_REGISTERS(CONSUMER_REGISTERS);
#endif
        await_start();
        if (STORES_BOXES)
            acquire_map((ulong)map_of(&p, maps, C));
        consume(&p, &stages, group, c, bias, alpha_behind_gate(&p, extra), maps, extra);
    }
}
