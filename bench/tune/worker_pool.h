/* The real executor: child processes that have the device open. A kernel that crashes, hangs or
 * faults its context costs only a child, and a deadline holds even in the middle of a compile. The
 * caller must never touch OpenCL itself, since a child forked after that hangs in it. */
#ifndef BENCH_TUNE_WORKER_POOL_H
#define BENCH_TUNE_WORKER_POOL_H

#include "worker.h"

enum { MAX_WORKERS = 64 };

typedef struct worker_process {
    child self;
    bool has_device;
} worker_process;

typedef struct worker_pool {
    executor as_executor;
    worker_brief brief;
    worker_process processes[MAX_WORKERS]; /* the first runs kernels; the rest only compile */
} worker_pool;

/* Children start when they are first needed. */
void worker_pool_open(worker_pool *workers, const char *device, const selection *wanted, int jobs);
void worker_pool_close(worker_pool *workers);

#endif
