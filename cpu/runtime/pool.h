/* A pool of threads that help the caller through a numbered list of tasks. */
#ifndef PTL_CPU_POOL_H
#define PTL_CPU_POOL_H

#include "src/core/system.h"

#include <portile/portile.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { PTL_CPU_MAX_THREADS = 1024 };

/* Runs the tasks from `first` up to `end`. No two running calls share a `worker`. */
typedef void ptl_cpu_tasks_fn(const void *context, int worker, int64_t first, int64_t end);

typedef struct ptl_cpu_job {
    ptl_cpu_tasks_fn *run;
    const void *context;
    int64_t tasks;
    int workers; /* at most this many threads take part, counting the caller */
} ptl_cpu_job;

/* The tasks that a worker starts with. On a repeat it gets the same, and finds their data in its
 * own cache. A worker that has finished helps with the others'. */
typedef struct ptl_cpu_lot {
    _Atomic int64_t next;
    int64_t end;
    atomic_bool is_taken;
    char apart[128 - 17]; /* cache lines are fetched in pairs */
} ptl_cpu_lot;

typedef struct ptl_cpu_pool {
    /* A job offers seats, and a thread that takes one is busy until the tasks run out. Both counts
     * share a word, so the caller can withdraw the seats left and never wait for a late thread. */
    atomic_uint seats_and_busy;
    atomic_bool closing;
    portile_thread_pool lent; /* if it has functions, its threads run the jobs */
    ptl_cpu_job job;
    ptl_cpu_lot lots[PTL_CPU_MAX_THREADS];

    ptl_mutex mutex; /* only for sleeping and waking */
    ptl_condition job_offered, job_finished;
    int started;
    ptl_thread threads[PTL_CPU_MAX_THREADS - 1];
} ptl_cpu_pool;

/* Starts no thread. In a forked child, this also makes a pool forget its parent's threads,
 * lent ones too. */
void ptl_cpu_pool_init(ptl_cpu_pool *pool);
void ptl_cpu_pool_destroy(ptl_cpu_pool *pool);

/* Returns when every task is done. A pool takes one job at a time, but a job with one worker
 * doesn't touch it. Where threads can't be started, the caller does their share. */
void ptl_cpu_pool_run(ptl_cpu_pool *pool, const ptl_cpu_job *job);

#endif
