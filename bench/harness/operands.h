/* Puts a job's operands on its device. */
#ifndef BENCH_OPERANDS_H
#define BENCH_OPERANDS_H

#include "bench/peers/implementation.h"

/* Allocates and fills the operands of `current->task`, and has the runner prepare. What it takes
 * comes off `*room`, the bytes left for the whole case. Unload even after a failure. */
outcome operands_load(runner *self, job *current, double *room);
void operands_unload(const runner *self, job *current);

#endif
