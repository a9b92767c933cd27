/* The loop nest that plan.h describes, which joins schedule, operands, unit and epilogue. */
#ifndef PTL_CPU_GEMM_TASK_H
#define PTL_CPU_GEMM_TASK_H

#include "cpu/gemm/schedule.h"

void ptl_cpu_run_task(const ptl_cpu_task *task);

#endif
