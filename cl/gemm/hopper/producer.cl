/* The warps that take tiles and keep the pipeline filled. */
#pragma once

#include "cl/gemm/hopper/stages.cl"

#define WINDOWS (TILE_N / WINDOW)
#define SQUARES (TILE_N / BOX * WINDOW_CELLS)
#define OWN_SQUARES ((SQUARES + 31) / 32)

typedef struct source {
    ulong map;
    const __global element *matrix;
} source;

INLINE int2 box_at(int side, int outer, int k)
{
    return K_MAJOR(side) ? (int2)(k, outer) : (int2)(outer, k);
}

#define PANEL_BOXES(side) (K_MAJOR(side) ? 1 : TILE_OUTER(side) / 64)

INLINE int outers_from(const ptl_cl_gemm *p, int side, int outer)
{
    return (int)(side == A ? p->m : p->n) - outer;
}

/* Strips and lines past the matrix's edge are left out. What they held only reaches sums that
 * aren't stored. */
INLINE int count_boxes(const ptl_cl_gemm *p, int side, int outer)
{
    return min((outers_from(p, side, outer) + 63) / 64, PANEL_BOXES(side));
}

INLINE uint count_bytes(const ptl_cl_gemm *p, int side, int outer)
{
    if (HAS_EDGE_MAP(side))
        return min(outers_from(p, side, outer), TILE_OUTER(side)) * TILE_K * 2;
    return count_boxes(p, side, outer) * (PANEL_BYTES(side) / PANEL_BOXES(side));
}

/* `acquired` has a bit for each map that this warp has acquired. */
INLINE ulong take_map(const ptl_cl_gemm *p, __global ulong *maps, int side, int outer,
                      uint *acquired)
{
    const bool is_edge = HAS_EDGE_MAP(side) && outers_from(p, side, outer) < TILE_OUTER(side);
    const int number = is_edge ? EDGE_MAP(side) : side;
    const ulong map = (ulong)map_of(p, maps, number);
    if (!(*acquired >> number & 1))
        acquire_map(map);
    *acquired |= 1 << number;
    return map;
}

INLINE void load_panel(const ptl_cl_gemm *p, __local pipeline *stages, uint stage, int side,
                       source from, int outer, int k)
{
    UNROLL
    for (int i = 0; i < PANEL_BOXES(side); i++) {
        if (i == 0 || i < count_boxes(p, side, outer))
            load_box(panel_address(stages, stage, side) + i * 64 * TILE_K * 2, from.map,
                     from.matrix, box_at(side, outer + 64 * i, k), SHARED(&stages->full[stage]));
    }
}

/* What is read from the tables: once a tile for a sparse c, and at each step for a sparse b. */
typedef struct look_up {
    int windows[IS_SPARSE(C) ? WINDOWS : 1];
    int blocks[OWN_SQUARES];
} look_up;

INLINE look_up look_up_tile(const destination *to)
{
    look_up l;
    UNROLL
    for (int i = 0; IS_SPARSE(C) && i < WINDOWS; i++)
        l.windows[i] = i < to->entry_count ? to->entries[i * ENTRY_INTS] : 0;
    return l;
}

INLINE void look_up_step(const destination *to, int step, look_up *l)
{
#if IS_SPARSE(B)
    const __global int *entry = to->entries + (long)step * ENTRY_INTS;
    l->windows[0] = entry[0];
    UNROLL
    for (int i = 0; i < OWN_SQUARES; i++) {
        const uint square = 32 * i + LANE;
        const uint cell =
            square / WINDOW_CELLS * BOX / BLOCK * WINDOW_CELLS + square % WINDOW_CELLS;
        l->blocks[i] = square < SQUARES ? entry[1 + cell] : -1;
    }
#endif
}

#if IS_SPARSE(B)
INLINE void load_step(const ptl_cl_gemm *p, __local pipeline *stages, uint stage, const task *t,
                      const source *sources, const look_up *l, int step)
{
    const uint full = SHARED(&stages->full[stage]);
    uint stored[2] = {0, 0};
    UNROLL
    for (int i = 0; i < OWN_SQUARES; i++)
        __asm__ volatile("{\n.reg .pred is_stored;\nsetp.ge.s32 is_stored, %1, 0;\n"
                         "vote.sync.ballot.b32 %0, is_stored, -1;\n}"
                         : "=r"(stored[i])
                         : "r"(l->blocks[i]));
    const uint k = l->windows[0] * WINDOW;
    if (LANE == 0) {
        stages->notices[stage].stored = (uint2)(stored[0], stored[1]);
        arrive_expecting(full, count_bytes(p, A, t->to.row) +
                                   (popcount(stored[0]) + popcount(stored[1])) * BOX * BOX * 2);
        load_panel(p, stages, stage, A, sources[A], t->to.row, k);
    }
    UNROLL
    for (int i = 0; i < OWN_SQUARES; i++) {
        const uint square = 32 * i + LANE;
        if (l->blocks[i] >= 0)
            load_box(panel_address(stages, stage, B) + square * BOX * BOX * 2, sources[B].map,
                     sources[B].matrix + l->blocks[i] * p->b.block_stride,
                     box_at(B, square / WINDOW_CELLS * BOX % BLOCK, k % BLOCK), full);
    }
}
#else
INLINE void load_step(const ptl_cl_gemm *p, __local pipeline *stages, uint stage, const task *t,
                      const source *sources, const look_up *l, int step)
{
    const uint full = SHARED(&stages->full[stage]);
    const int k = t->k_begin + step * TILE_K;
    const uint window_bytes = WINDOW * TILE_K * 2;
    arrive_expecting(full,
                     count_bytes(p, A, t->to.row) + (IS_SPARSE(C) ? t->to.entry_count * window_bytes
                                                                  : count_bytes(p, B, t->to.col)));
    load_panel(p, stages, stage, A, sources[A], t->to.row, k);
#if IS_SPARSE(C)
    UNROLL
    for (int i = 0; i < WINDOWS; i++) {
        if (i < t->to.entry_count)
            load_box(panel_address(stages, stage, B) + i * window_bytes, sources[B].map,
                     sources[B].matrix, box_at(B, l->windows[i] * WINDOW, k), full);
    }
#else
    load_panel(p, stages, stage, B, sources[B], t->to.col, k);
#endif
}
#endif

/* Looking a sparse c's tile up can take longer than making it. Then a few are drawn as one bundle,
 * and a lane looks up each. */
#define BUNDLE(p) (IS_SPARSE(C) ? (uint)(p)->bundle : 1U)

INLINE uint count_bundles(const ptl_cl_gemm *p)
{
    return (p->launch_tiles + BUNDLE(p) - 1) / BUNDLE(p);
}

/* Tiles go to whichever work-group is free, which evens out a layout's long and short lines. The
 * counter is drawn once for each bundle. */
INLINE uint draw(const ptl_cl_gemm *p, __global ulong *counter)
{
    uint drawn = 0;
    if (get_local_id(0) == 128 * CONSUMERS && count_bundles(p) > get_num_groups(0))
        drawn = draw_from(counter, count_bundles(p));
    return drawn;
}

/* Tells all producers the bundle that the first has drawn. */
INLINE uint share_draw(uint drawn, __local uint *shared)
{
    if (PRODUCERS > 1) {
        if (get_local_id(0) == 128 * CONSUMERS)
            *shared = drawn;
        __asm__ volatile("bar.sync %0, %1;" ::"n"(CONSUMERS + 1), "n"(32 * PRODUCERS) : "memory");
        drawn = *shared;
    }
    return get_num_groups(0) + warp_uniform(drawn);
}

/* The producers take the steps in turn. There are no more of them than stages, so none can get a
 * whole pipeline ahead and mistake one phase for another. */
INLINE void load_tile(const ptl_cl_gemm *p, __local pipeline *stages, const task *t,
                      const source *sources, look_up *l, bool leads, cursor *next,
                      uint *turns_to_wait)
{
    /* A tile with no steps still takes a stage, for its notice. */
    NO_UNROLL
    for (int step = 0; step < max(t->to.steps, 1); step++, advance(next)) {
        if (PRODUCERS > 1 && (*turns_to_wait)-- > 0)
            continue;
        *turns_to_wait = PRODUCERS - 1;
        if (t->to.steps > 0)
            look_up_step(&t->to, step, l);
        await_phase(SHARED(&stages->empty[next->stage]), next->phase);
        if (step == 0 && leads)
            stages->notices[next->stage].to = t->to;
        if (t->to.steps == 0 && leads)
            arrive(SHARED(&stages->full[next->stage]));
        else if (t->to.steps > 0 && (leads || IS_SPARSE(B)))
            load_step(p, stages, next->stage, t, sources, l, step);
        __asm__ volatile("bar.warp.sync -1;" ::: "memory");
    }
}

INLINE void produce(const ptl_cl_gemm *p, __local pipeline *stages, const __global element *a,
                    const __global element *b, const __global int *tables, __global ulong *maps)
{
    cursor next = {0, 1};
    uint turns_to_wait = PRODUCERS > 1 ? warp_uniform(WARP % 4) : 0;
    uint bundle = get_group_id(0), acquired = 0;
    for (uint round = 0; bundle < count_bundles(p); round++) {
        /* A late draw balances better, but a tile of a step or two can't wait for it. */
        const bool draws_early = p->k <= 2 * TILE_K;
        const uint drawn = draws_early ? draw(p, maps) : 0;
        const uint first = bundle * BUNDLE(p);
        const uint tiles = IS_SPARSE(C) ? min(BUNDLE(p), p->launch_tiles - first) : 1;
        const task t = find_task(p, tables, p->first_tile + first + min(LANE, tiles - 1));
        look_up l = look_up_tile(&t.to);
        const source sources[2] = {{take_map(p, maps, A, t.to.row, &acquired), a + t.origin[A]},
                                   {take_map(p, maps, B, t.to.col, &acquired), b + t.origin[B]}};
        if (round == 0)
            await_start();
        NO_UNROLL
        for (uint leader = 0; leader < tiles; leader++)
            load_tile(p, stages, &t, sources, &l, LANE == leader, &next, &turns_to_wait);
        bundle = share_draw(draws_early ? drawn : draw(p, maps), &stages->drawn[round % 2]);
    }
    if (turns_to_wait == 0 && LANE == 0) {
        await_phase(SHARED(&stages->empty[next.stage]), next.phase);
        stages->notices[next.stage].to.steps = -1;
        arrive(SHARED(&stages->full[next.stage]));
    }
}
