/* A child process that has the device open, and answers requests. */
#ifndef BENCH_TUNE_WORKER_H
#define BENCH_TUNE_WORKER_H

#include "executor.h"

typedef struct worker_brief {
    const char *device;
    const selection *wanted;
} worker_brief;

/* A child's task, for a worker_brief. It exits when the channel closes, without releasing the
 * device. */
void worker_serve(channel parent, const void *brief);

#endif
