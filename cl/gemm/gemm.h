#ifndef PTL_CL_GEMM_GEMM_H
#define PTL_CL_GEMM_GEMM_H

#include "cl/gemm/tuning/class.h"
#include "cl/operations.h"
#include "plan.h"

/* What a GEMM would do. The tuner asks for it through ptl_forced. */
typedef struct ptl_cl_dry_run {
    bool compiles; /* set by the caller: build the kernel too, and plan again if it is rejected */
    ptl_cl_class products;
    ptl_cl_plan plan;
    double cycles; /* by the model */
} ptl_cl_dry_run;

#endif
