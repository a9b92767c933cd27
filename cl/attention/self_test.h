#ifndef PTL_CL_ATTENTION_SELF_TEST_H
#define PTL_CL_ATTENTION_SELF_TEST_H

#include "cl/runtime/program.h"
#include "plan.h"

/* Runs a small problem of the plan's kind on its program, and rejects the program if the result is
 * wrong. Fails only if the test couldn't be run. The caller holds the device's lock. */
portile_status ptl_cl_test_attention(ptl_cl_device *device, const ptl_cl_attention_plan *plan,
                                     ptl_cl_program *program);

#endif
