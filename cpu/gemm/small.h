/* A short cut through the loop nest for small GEMMs, where its bookkeeping and the wait for
 * memory would outlast the arithmetic. */
#ifndef PTL_CPU_GEMM_SMALL_H
#define PTL_CPU_GEMM_SMALL_H

#include "cpu/gemm/schedule.h"

/* Runs the tasks from `first` up to `end` of a plan that is_small. */
void ptl_cpu_run_small_tasks(ptl_cpu_task *task, int64_t first, int64_t end);

#endif
