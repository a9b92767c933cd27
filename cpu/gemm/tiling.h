/* The part of a plan that never changes a result's bits: its tiles, work space and threads. */
#ifndef PTL_CPU_GEMM_TILING_H
#define PTL_CPU_GEMM_TILING_H

#include "cpu/gemm/plan.h"

enum {
    /* More gains nothing, and a virtual machine may hide another thread that shares the cache. */
    PTL_CPU_MAX_PACKED_B_BYTES = 512 << 10,
    /* A tile of PTL_CPU_SPARSE_A reads all of its rows' blocks, which fewer columns don't repay. */
    PTL_CPU_MIN_HELD_COLS = 64,
};

static inline int64_t ptl_cpu_round_up(int64_t value, int64_t multiple)
{
    return ptl_ceil_div(value, multiple) * multiple;
}

/* The unit's tile, with as many columns as suit the caches. */
ptl_cpu_tile ptl_cpu_fit_tile(const ptl_cpu_unit *unit, const ptl_cpu_caches *caches);

/* For a plan that has its schedule, steps and slices. */
void ptl_cpu_choose_tiles(ptl_cpu_gemm_plan *plan, const ptl_cpu_resources *resources);

#endif
