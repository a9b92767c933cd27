/* The OpenCL back end. */
#ifndef PTL_CL_BACKEND_H
#define PTL_CL_BACKEND_H

#include "src/core/backend.h"

extern const ptl_backend ptl_opencl_backend;

#endif
