/* The two ways in which split.cl's pipeline is filled. */
#pragma once

#include "cl/gemm/gate.cl"
#include "cl/gemm/hopper/split.cl"
#include "cl/tile/tma.cl"

#define BEGINS_TILE

#if STAGES == 2
/* Each tile loads and splits its own operands. This serves every schedule and needs no work space,
 * but takes about as long as the multiplying. */
#define HELD_STEPS 1

INLINE void begin_tile(unit_state *u, const ptl_cl_gemm *p, work *w, const __global void *packed,
                       __local uchar *stages)
{
    clear_extremes(u);
}

INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
    load_chunks(shape_of(side), from, u->lines[side]);
}

INLINE void finish_loading(unit_state *u, const ptl_cl_gemm *p, int side, __local uchar *stage)
{
    stage_values(u, QUICKLY, side, stage);
}
#else
/* A first kernel stages each panel once and saves it in the work space, from where TMA
 * brings it as it is. Panels lie as (batch, tile, step): all of a's, all of b's, and then for each
 * panel its least magnitude_key() and largest finite_key(). */
#define HELD_STEPS 0
#define PACKED_BYTES(side) ((side) == A ? TILE_M * 128 : 2 * TILE_N * 128)
#define PANEL_START(side) ((side) == A ? PACKED_BYTES(B) : 0) /* in a stage */
#define FULL_BARRIER(stage) (A_PANEL(stage) + PACKED_BYTES(A))

INLINE long count_steps(const ptl_cl_gemm *p)
{
    return (p->k + TILE_K - 1) / TILE_K;
}

INLINE long count_tiles(const ptl_cl_gemm *p, int side)
{
    return side == A ? p->tiles_m : p->tiles_n;
}

INLINE long count_panels(const ptl_cl_gemm *p, int side)
{
    return p->batch_count * count_tiles(p, side) * count_steps(p);
}

/* Where a side's panels start, or with C, the keys. */
INLINE long packed_start(const ptl_cl_gemm *p, int side)
{
    return p->packed_offset + (side > A ? count_panels(p, A) * PACKED_BYTES(A) : 0) +
           (side > B ? count_panels(p, B) * PACKED_BYTES(B) : 0);
}

INLINE void pack_panel(const ptl_cl_gemm *p, int side, long panel, const __global element *data,
                       __global uchar *packed, __local uchar *stage)
{
    ordinal rest = panel;
    const long k = (long)take_digit(&rest, count_steps(p)) * TILE_K;
    const long outer = (long)take_digit(&rest, count_tiles(p, side)) * TILE_OUTER(side);
    work w;
    find_batch(p, rest, &w);
    w.origin[side] += outer * MATRIX(p, side)->outer_stride;
    w.rows = w.cols = left_of(outer, side == A ? p->m : p->n, TILE_OUTER(side));
    w.k_end = p->k;
    const operand x = find_operand(p, &w, side, data);
    global_tile step = find_step(p, &w, side, &x, k);
    unit_state u;
    clear_extremes(&u);
    load_chunks(shape_of(side), &step, u.lines[side]);
    stage_values(&u, QUICKLY, side, stage);
    barrier(CLK_LOCAL_MEM_FENCE);

    __global uint4 *to =
        (__global uint4 *)(packed + packed_start(p, side) + panel * PACKED_BYTES(side));
    UNROLL
    for (int i = 0; i < (side == B && !SPLITS ? PACKED_BYTES(B) / 2 : PACKED_BYTES(side)) / 16;
         i += ITEMS) {
        const uint4 words =
            load_chunk(SHARED(stage) + PANEL_START(side) + 16 * (i + get_local_id(0)));
        to[i + get_local_id(0)] = words;
        UNROLL
        for (int j = 0; side == A && j < 4; j++)
            note_extremes(&u, A, as_float(element_of(words, j)));
    }
    const uint2 extremes =
        extremes_in_group(&u, side, (__local uint2 *)(stage + PACKED_BYTES(A) + PACKED_BYTES(B)));
    if (get_local_id(0) == 0)
        ((__global uint2 *)(packed +
                            packed_start(p, C)))[(side == B ? count_panels(p, A) : 0) + panel] =
            extremes;
}

__kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void
prepare(const ptl_cl_gemm p, const __global element *restrict a, const __global element *restrict b,
        __global uchar *packed, const __global void *verdicts)
{
    __local uchar stage[STAGE_BYTES] __attribute__((aligned(LOCAL_ALIGNMENT)));
    if (is_gate_shut(verdicts))
        return;
    long panel = get_group_id(0);
    do {
        if (panel < count_panels(&p, A))
            pack_panel(&p, A, panel, a, packed, stage);
        else
            pack_panel(&p, B, panel - count_panels(&p, A), b, packed, stage);
        panel += get_num_groups(0);
    } while (GATE && panel < count_panels(&p, A) + count_panels(&p, B));
}

INLINE void begin_tile(unit_state *u, const ptl_cl_gemm *p, work *w, const __global void *packed,
                       __local uchar *stages)
{
    clear_extremes(u);
    const __global uchar *bytes = packed;
    const long a_panel = (w->batch * count_tiles(p, A) + w->first_row / TILE_M) * count_steps(p);
    const long b_panel = (w->batch * count_tiles(p, B) + w->first_col / TILE_N) * count_steps(p);
    u->panels[A] = bytes + packed_start(p, A) + a_panel * PACKED_BYTES(A);
    u->panels[B] = bytes + packed_start(p, B) + b_panel * PACKED_BYTES(B);
    u->steps_awaited = 0;
    const __global uint2 *keys = (const __global uint2 *)(bytes + packed_start(p, C));
    for (long step = w->k_begin / TILE_K + get_local_id(0); step * TILE_K < w->k_end;
         step += ITEMS) {
        UNROLL
        for (int side = A; side <= B; side++) {
            const uint2 key = keys[(side == A ? a_panel : count_panels(p, A) + b_panel) + step];
            u->least[side] = min(u->least[side], key.x);
            u->largest[side] = max(u->largest[side], key.y);
        }
    }
    if (get_local_id(0) == 0) {
        UNROLL
        for (int stage = 0; stage < STAGES; stage++)
            init_barrier(FULL_BARRIER(stages + stage * STAGE_BYTES), 2);
        publish_local_writes();
    }
    /* A quick pass that is bound to fail gets no terms, and repair.cl sums them all. */
    if (warp_uniform(any_in_group(saw_tiny(u))))
        w->k_end = w->k_begin;
}

/* Each warp group starts one side's copy. */
INLINE void start_loading(unit_state *u, const ptl_cl_gemm *p, int side, global_tile *from, long k,
                          __local uchar *stage)
{
    if (get_local_id(0) != 128 * side)
        return;
    const uint bytes = side == B && !SPLITS ? PACKED_BYTES(B) / 2 : PACKED_BYTES(side);
    arrive_expecting(FULL_BARRIER(stage), bytes);
    load_bytes(SHARED(stage) + PANEL_START(side),
               u->panels[side] + k * (PACKED_BYTES(side) / TILE_K), bytes, FULL_BARRIER(stage));
}

INLINE void close_step(void)
{
}

INLINE void await_step(unit_state *u, const __local uchar *stage)
{
    await_phase(FULL_BARRIER(stage), u->steps_awaited++ / STAGES % 2);
}
#endif
