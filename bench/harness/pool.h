/* The random inputs. Element i of an input is element i % POOL_LENGTH of its pool, so gigabytes
 * of data cost nothing to make, and the reference needs no copy of them. */
#ifndef BENCH_POOL_H
#define BENCH_POOL_H

#include "work.h"

/* A prime, so that no row length lines up with it. */
enum { POOL_LENGTH = 1000003 };

/* Normal values for an input, the same on every run. Made on first use and kept. */
const void *pool_for(portile_dtype dtype, int tensor);

#endif
