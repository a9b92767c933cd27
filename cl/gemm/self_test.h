#ifndef PTL_CL_GEMM_SELF_TEST_H
#define PTL_CL_GEMM_SELF_TEST_H

#include "cl/runtime/device.h"

/* Keeps vendor unit number `unit` only if it gets a small GEMM exactly right in each of its
 * test types, and otherwise logs why not. For a device that is still being opened. */
void ptl_cl_self_test(ptl_cl_device *device, int unit);

#endif
