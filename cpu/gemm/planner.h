#ifndef PTL_CPU_GEMM_PLANNER_H
#define PTL_CPU_GEMM_PLANNER_H

#include "cpu/gemm/plan.h"

void ptl_cpu_plan_gemm(const ptl_gemm *gemm, const ptl_cpu_resources *resources,
                       ptl_cpu_gemm_plan *plan);

#endif
