/* A planned GEMM's kernel launches. */
#ifndef PTL_CL_GEMM_LAUNCH_H
#define PTL_CL_GEMM_LAUNCH_H

#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "cost.h"

portile_status ptl_cl_reserve_verdicts(ptl_cl_device *device);

/* The programs are those of ptl_cl_gemm_specs(). */
portile_status ptl_cl_launch_gemm(ptl_cl_call *call, const ptl_cl_plan *plan,
                                  ptl_cl_program *const *programs, ptl_cl_problem *problem);

/* The launch that adds the slices' sums into c. The work space must be reserved already. */
portile_status ptl_cl_describe_adding(ptl_cl_device *device, const ptl_gemm *gemm,
                                      const ptl_cl_gemm *arguments, ptl_cl_launch *launch);

#endif
