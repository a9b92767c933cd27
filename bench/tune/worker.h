/* A child process that has the device open, and answers requests. */
#ifndef BENCH_TUNE_WORKER_H
#define BENCH_TUNE_WORKER_H

#include "executor.h"

/* Serves until the socket closes. The process must then exit without releasing the device. */
void worker_serve(int socket, const char *device, const selection *wanted);

#endif
