/* What Hopper's warps share. Tiles are strips of 64 columns, swizzled as TMA and wgmma know them.
 *
 *   1 scheduler    draws the tasks, and loads q
 *   1 producer     loads k and v
 *   2 checkers     see v before the consumers do, in steps that hide keys
 *   4 consumers    for each 64 rows */
#pragma once

#include "cl/attention/non_finite.cl"
#include "cl/tile/tma.cl"

#define CONSUMERS (TILE_ROWS / 64)
#define CHECKING_ITEMS 64
#define TASK_SLOTS (QUERY_STAGES + 2)
#define STRIPS(cols) (((cols) + 63) / 64)
#define STRIP_BYTES(rows) ((rows) * 128)

/* Named barriers. Consumer i waits for its turn at TURN_BARRIER + i. */
#define CHECK_BARRIER 1
#define TURN_BARRIER 2

#define HIDES_KEYS 1
#define IS_LAST 2

/* What the consumers need to know of a step. It comes with the keys. */
typedef struct notice {
    key_step step;
    int flags, padding;
} notice;

/* A step whose values the checking warps must see first. A count of 0 ends their work. */
typedef struct check {
    key_step step;
    int stage;
} check;

typedef struct handover {
    ulong full[STAGES], empty[STAGES];
} handover;

typedef struct pipeline {
    uint4 queries[QUERY_STAGES][STRIPS(WIDTH) * STRIP_BYTES(TILE_ROWS) / 16];
    uint4 keys[STAGES][STRIPS(WIDTH) * STRIP_BYTES(KEYS) / 16];
    uint4 values[STAGES][STRIPS(TILE_COLS) * STRIP_BYTES(KEYS) / 16];
    uint4 staging[4 * CONSUMERS][STRIP_BYTES(16) / 16]; /* for each warp's finished results */
    marks found[STAGES];
    notice notices[STAGES];
    key_step dirty_steps[STAGES]; /* a checked step, or a count of 0 if it has no marks */
    check checks[STAGES];
    ulong unchecked[STAGES]; /* the barriers of `checks` */
    handover q, k, v;
    ulong wants_task, has_task; /* the producer's and the scheduler's, in turns */
    /* A task is there before its queries, and outlasts them. One with no tokens ends the work. */
    task tasks[TASK_SLOTS];
} pipeline;

INLINE void await_full(__local handover *tiles, cursor at)
{
    await_phase(SHARED(&tiles->full[at.stage]), at.phase);
}

INLINE void await_empty(__local handover *tiles, cursor at)
{
    await_phase(SHARED(&tiles->empty[at.stage]), at.phase ^ 1);
}

INLINE void sync_warp(void)
{
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
}

/* Each consuming warp calls this once it has read all that it needs of the stage. */
INLINE void release(__local handover *tiles, cursor at)
{
    sync_warp();
    if (LANE == 0)
        arrive(SHARED(&tiles->empty[at.stage]));
}

INLINE void load_strips(__local void *to, int rows, int cols, ulong map,
                        const __global element *head, int first_row, uint barrier_address)
{
    arrive_expecting(barrier_address, STRIPS(cols) * STRIP_BYTES(rows));
    UNROLL
    for (int strip = 0; strip < STRIPS(cols); strip++)
        load_box(SHARED(to) + strip * STRIP_BYTES(rows), map, head, (int2)(64 * strip, first_row),
                 barrier_address);
}

INLINE __global ulong *map_of(const ptl_cl_attention *p, __global ulong *maps, int tensor)
{
    return maps + PTL_CL_MAP_INDEX(p->map_slot, tensor) * (PTL_CL_MAP_BYTES / 8);
}

/* One work-item writes the tensor maps of a new shape. */
__kernel void prepare(const ptl_cl_attention p, __global ulong *maps)
{
    write_map(map_of(&p, maps, 0), p.width, p.queries, p.q.row_stride, 64, TILE_ROWS);
    write_map(map_of(&p, maps, 1), p.width, p.keys, p.k.row_stride, 64, KEYS);
    write_map(map_of(&p, maps, 2), p.cols, p.keys, p.v.row_stride, 64, KEYS);
}
