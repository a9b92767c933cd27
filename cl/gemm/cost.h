/* A small model of what a plan costs, in cycles of one compute unit. It only has to rank plans. */
#ifndef PTL_CL_GEMM_COST_H
#define PTL_CL_GEMM_COST_H

#include "plan.h"

double ptl_cl_estimate_cycles(const ptl_gemm *gemm, const ptl_cl_plan *plan, double compute_units);

#endif
