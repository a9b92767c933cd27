/* Choosing a GEMM's unit, tile and slices of K. The choice depends on the call, the device
 * and its tuning file, never on timing, so a repeat gives the same bits. */
#ifndef PTL_CL_GEMM_PLAN_H
#define PTL_CL_GEMM_PLAN_H

#include "cost.h"

/* Turns the problem as the chosen unit needs it. The config's unit is NULL if no tile is left that
 * the device can run. The caller holds its lock. */
portile_status ptl_cl_make_plan(const ptl_cl_device *device, ptl_cl_problem *problem,
                                ptl_cl_plan *plan);

#endif
