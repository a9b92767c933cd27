/* What Hopper's warps share.
 *
 *   1 scheduler    draws the tasks, and loads q
 *   1 producer     loads k and v
 *   2 checkers     see v before the consumers do, in steps that hide keys
 *   4 consumers    for each 64 rows */
#pragma once

#include "cl/attention/hopper/handover.cl"
#include "cl/attention/non_finite.cl"

#define CHECKING_ITEMS 64
#define TASK_SLOTS (QUERY_STAGES + 2)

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

/* One work-item writes the tensor maps of a new shape. */
__kernel void prepare(const ptl_cl_attention p, __global ulong *maps)
{
    write_map(map_of(&p, maps, 0), p.width, p.queries, p.q.row_stride, 64, TILE_ROWS);
    write_map(map_of(&p, maps, 1), p.width, p.keys, p.k.row_stride, 64, KEYS);
    write_map(map_of(&p, maps, 2), p.cols, p.keys, p.v.row_stride, 64, KEYS);
}
