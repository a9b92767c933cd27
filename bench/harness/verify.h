/* Holds a sample of a timed result to the f64 reference. */
#ifndef BENCH_VERIFY_H
#define BENCH_VERIFY_H

#include "bench/peers/implementation.h"

/* Overwrites the sampled elements of a set, so that no earlier result can pass for a new one. */
outcome verify_poison(runner *self, const job *current, int64_t set);

/* The row of an output, counted through all its leading axes, that holds the sample's run number
 * `index`. Negative past the last. */
int64_t verify_sampled_row(const job *current, int output, int64_t index);

/* OUTCOME_INACCURATE outside Portile's bound, and OUTCOME_WRONG for an unrecognisable result.
 * `rel_error` is the sample's relative Frobenius error, in the worst of the outputs. */
outcome verify_result(runner *self, job *current, int64_t set, double *rel_error);

#endif
