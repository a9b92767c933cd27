#ifndef PTL_CL_TAYLOR_SELF_TEST_H
#define PTL_CL_TAYLOR_SELF_TEST_H

#include "sweep.h"

/* Runs the operation that the programs are for, and rejects `suspect` if the result is wrong. */
portile_status ptl_cl_test_taylor(ptl_cl_device *device, const ptl_cl_taylor_programs *with,
                                  const ptl_cl_taylor_traits *traits, ptl_cl_program *suspect);

#endif
