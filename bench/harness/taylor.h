/* The operations of Taylor attention, and the gradients of k_cross_mm. */
#ifndef BENCH_TAYLOR_H
#define BENCH_TAYLOR_H

#include "work.h"

extern const operation taylor, taylor_shared, taylor_decoding, taylor_backward, k_cross_mm_backward;

#endif
