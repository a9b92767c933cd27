/* The cost of dense 16-bit GEMMs on Hopper's matrix units, where it could be measured. */
#ifndef PTL_CL_GEMM_COST_ON_HOPPER_H
#define PTL_CL_GEMM_COST_ON_HOPPER_H

#include "plan_data.h"

double ptl_cl_cycles_on_hopper(const ptl_cl_problem *problem, const ptl_cl_plan *plan,
                               double units);

#endif
