/* The host's side of panels.cl. The terms are packed and multiplied in rounds, as
 * many at a time as the work space holds. */
#ifndef PTL_CL_PAIRS_ROUNDS_H
#define PTL_CL_PAIRS_ROUNDS_H

#include "arguments.h"
#include "cl/gemm/cost.h"
#include "cl/runtime/call.h"
#include "cl/runtime/program.h"

/* Sets the plan's rounds, given its slices. False if not even one stretch fits. */
bool ptl_cl_plan_pair_rounds(const ptl_cl_device *device, const ptl_gemm *gemm, ptl_cl_plan *plan);

/* Leaves the slices' sums in the work space. */
portile_status ptl_cl_launch_pair_rounds(ptl_cl_call *call, const ptl_cl_plan *plan,
                                         ptl_cl_program *const *programs, const ptl_gemm *gemm,
                                         ptl_cl_gemm *arguments);

#endif
