#ifndef PTL_CL_PAIRS_SELF_TEST_H
#define PTL_CL_PAIRS_SELF_TEST_H

#include "cl/gemm/cost.h"
#include "cl/runtime/program.h"

/* Tries a plan's programs, and rejects the first if the result is wrong. See tile/trial.h. */
portile_status ptl_cl_test_pairs(ptl_cl_device *device, const ptl_cl_plan *plan,
                                 ptl_cl_program *const *programs);

#endif
