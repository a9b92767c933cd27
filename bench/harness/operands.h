/* A job's operands: their random values, and their place on its device. */
#ifndef BENCH_OPERANDS_H
#define BENCH_OPERANDS_H

#include "bench/peers/implementation.h"

/* Element i of an input is element i % POOL_LENGTH of its pool, so gigabytes of data cost nothing
 * to make, and the reference needs no copy of them. It is a prime, so no row length lines up with
 * it. */
enum { POOL_LENGTH = 1000003 };

/* What a loaded input holds: its pool of normal values, which is the same on every run, or else a
 * table or mask that each set repeats. */
op_contents operands_contents(const job *current, int tensor);

/* Copies the host's table of a tensor to one of its sets. */
outcome operands_write_table(runner *self, const job *current, int tensor, int64_t set);

/* Allocates and fills the operands of `current->task`, and has the runner prepare. What it takes
 * comes off `*room`, the bytes left for the whole case. Unload even after a failure. */
outcome operands_load(runner *self, job *current, double *room);
void operands_unload(const runner *self, job *current);

#endif
