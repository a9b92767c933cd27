/* Recent dense GEMMs' plans, since ranking the tiles takes as long as a small GEMM does. */
#ifndef PTL_CL_GEMM_PLAN_CACHE_H
#define PTL_CL_GEMM_PLAN_CACHE_H

#include "plan.h"

/* As ptl_cl_make_plan(). */
portile_status ptl_cl_find_plan(ptl_cl_device *device, ptl_cl_problem *problem, ptl_cl_plan *plan);

#endif
