/* The OpenCL back end, and what it offers to callers who bring their own OpenCL objects. */
#ifndef PTL_CL_BACKEND_H
#define PTL_CL_BACKEND_H

#include "src/core/backend.h"

#include <portile/opencl.h>

extern const ptl_backend ptl_opencl_backend;

portile_status ptl_cl_open_on_queue(cl_command_queue queue, const ptl_settings *settings,
                                    portile_device_info *info, void **state);

/* Retains `handle` and describes it. */
portile_status ptl_cl_adopt_memory(void *state, cl_mem handle, ptl_memory *memory);

cl_command_queue ptl_cl_queue_of(void *state);

#endif
