/* Sets of 16-bit GEMMs that show how Portile does away from the standard workloads' round sizes.
 * A member's name is its set's name, a hyphen and more. */
#ifndef BENCH_SHAPE_SETS_H
#define BENCH_SHAPE_SETS_H

#include "workloads.h"

enum { SHAPE_SET_COUNT = 2 };
extern const char *const shape_set_names[SHAPE_SET_COUNT];

/* The members of all the sets, in order. NULL past the last. */
const workload *shape_set_member_at(size_t index);

/* The set whose name a workload's name or a glob starts with, or NULL. */
const char *shape_set_of(const char *name);

#endif
