/* How Taylor attention is shared among threads. A "sweep" sums one side's tokens into a state, a
 * chunk at each step, and answers the other side's chunks from it. Steps are summed within a
 * segment, and the segments' states are added in order, so that every schedule gives the same bits.
 */
#ifndef PTL_CPU_TAYLOR_SWEEP_H
#define PTL_CPU_TAYLOR_SWEEP_H

#include "cpu/runtime/device.h"
#include "cpu/taylor/work.h"

/* One thread's work on one tile. */
typedef struct ptl_cpu_taylor_task {
    const void *call;
    int64_t tile;
    ptl_cpu_taylor_work work;
} ptl_cpu_taylor_task;

typedef struct ptl_cpu_taylor_sweep {
    const ptl_cpu_taylor_shape *shape;
    const void *call;
    int64_t first_tile, tiles;
    /* If `finish` is set, runs of this many tiles finish in order, each after all answers so far.
     */
    int64_t tiles_in_order;
    /* Causal: there are as many steps as chunks, and chunk i sees the steps before i. */
    bool is_causal;
    int64_t steps, chunks, sharers;
    double step_cost, chunk_cost; /* in multiply-adds */

    /* Without `start` nothing is summed: `add` is unused, and the others get a NULL state. */
    void (*start)(ptl_cpu_taylor_task *task, float *state);
    void (*add)(ptl_cpu_taylor_task *task, int64_t step, float *state);
    void (*answer)(ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk, float *state);
    void (*finish)(ptl_cpu_taylor_task *task, float *state); /* optional; gets all steps' sum */
} ptl_cpu_taylor_sweep;

typedef struct ptl_cpu_taylor_schedule {
    int workers;
    /* 0 if a thread takes whole tiles. Otherwise the threads share this many in a round. */
    int64_t round_tiles, round_segments;
    int64_t floats; /* of work space */
} ptl_cpu_taylor_schedule;

/* The work space that one thread needs. */
int64_t ptl_cpu_taylor_least_floats(const ptl_cpu_taylor_sweep *sweep);

/* `room` is at least that many floats. */
ptl_cpu_taylor_schedule ptl_cpu_taylor_plan(const ptl_cpu_taylor_sweep *sweep, int threads,
                                            int64_t room);

/* Under the device's lock. The sweep may have fewer tiles than it was planned for. */
void ptl_cpu_taylor_run_sweep(ptl_cpu_device *device, const ptl_cpu_taylor_sweep *sweep,
                              const ptl_cpu_taylor_schedule *schedule, float *workspace);

/* Plans, locks and runs. */
portile_status ptl_cpu_taylor_run_alone(ptl_cpu_device *device, const ptl_cpu_taylor_sweep *sweep);

#endif
