/* From a spec to a built OpenCL program, through the cache on disk. */
#ifndef PTL_CL_COMPILE_H
#define PTL_CL_COMPILE_H

#include "device.h"
#include "spec.h"

/* For the tests. PoCL's time grows steeply with a kernel's length, so calls stay calls.
 * With minsize, it still optimises each called function by itself. */
#define PTL_CL_HASTY_OPTIONS " -cl-opt-disable -Dalways_inline=minsize"

/* Source that the compiler rejects gives PORTILE_UNSUPPORTED. The caller releases `*program` unless
 * it is NULL, also on failure. */
portile_status ptl_cl_compile(ptl_cl_device *device, const ptl_cl_spec *spec, cl_program *program);

#endif
