/* From sources to kernels, through the cache on disk. */
#ifndef PTL_CL_PROGRAM_H
#define PTL_CL_PROGRAM_H

#include "cl/gemm/config.h"
#include "device.h"

/* `title` is for messages. Source that the compiler rejects gives PORTILE_UNSUPPORTED. The
 * caller releases `*program` unless it is NULL, also on failure. */
portile_status ptl_cl_build(ptl_cl_device *device, const char *title, const ptl_cl_source *source,
                            cl_program *program);

/* `max_items` is the largest work-group that the kernel can have. */
portile_status ptl_cl_create_kernel(ptl_cl_device *device, cl_program program, const char *name,
                                    cl_kernel *kernel, int *max_items);

#endif
