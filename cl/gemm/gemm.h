#ifndef PTL_CL_GEMM_GEMM_H
#define PTL_CL_GEMM_GEMM_H

#include "cl/runtime/device.h"

portile_status ptl_cl_run_gemm(void *state, const ptl_gemm *problem,
                               const portile_cl_events *events);

#endif
