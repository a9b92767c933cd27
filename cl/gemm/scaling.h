/* Large f32 GEMMs on the 16-bit kernels, through scaled copies of their operands: see scaling.cl.
 */
#ifndef PTL_CL_GEMM_SCALING_H
#define PTL_CL_GEMM_SCALING_H

#include "cl/runtime/call.h"
#include "cl/runtime/spec.h"
#include "problem.h"

typedef struct ptl_cl_scaled_gemm {
    ptl_cl_scaling arguments;
    int parts;
    int64_t bytes; /* of the copies, in the work space */
    /* The GEMMs of the copies, one for each part, in the order in which they run. */
    ptl_gemm products[2];
} ptl_cl_scaled_gemm;

bool ptl_cl_may_be_scaled(const ptl_gemm *gemm);

/* For a GEMM that may. False if its copies don't fit in the work space. */
bool ptl_cl_describe_scaled(const ptl_cl_device *device, const ptl_cl_problem *problem,
                            ptl_cl_scaled_gemm *scaled);

ptl_cl_spec ptl_cl_scaling_spec(int parts);

/* Makes the copies, and sets the gate. The work space and the verdicts must be there. */
portile_status ptl_cl_launch_scaling(ptl_cl_call *call, const ptl_cl_program *program,
                                     const ptl_gemm *gemm, ptl_cl_scaling *arguments);

#endif
