/* The OpenCL loader, opened at run time so that the library also loads where there is none. */
#ifndef PTL_CL_LOADER_H
#define PTL_CL_LOADER_H

#include "src/core/system.h"

#include <portile/opencl.h>

#include <stdbool.h>

#define PTL_CL_LOADER                                                                     \
    PTL_BY_SYSTEM("libOpenCL.so.1", "/System/Library/Frameworks/OpenCL.framework/OpenCL", \
                  "OpenCL.dll")

#define PTL_CL_FUNCTIONS(X)      \
    X(BuildProgram)              \
    X(CreateBuffer)              \
    X(CreateCommandQueue)        \
    X(CreateContext)             \
    X(CreateKernel)              \
    X(CreateProgramWithBinary)   \
    X(CreateProgramWithSource)   \
    X(EnqueueMarkerWithWaitList) \
    X(EnqueueNDRangeKernel)      \
    X(EnqueueReadBuffer)         \
    X(EnqueueWriteBuffer)        \
    X(Finish)                    \
    X(Flush)                     \
    X(GetCommandQueueInfo)       \
    X(GetDeviceIDs)              \
    X(GetDeviceInfo)             \
    X(GetEventInfo)              \
    X(GetKernelWorkGroupInfo)    \
    X(GetMemObjectInfo)          \
    X(GetPlatformIDs)            \
    X(GetPlatformInfo)           \
    X(GetProgramBuildInfo)       \
    X(GetProgramInfo)            \
    X(ReleaseCommandQueue)       \
    X(ReleaseContext)            \
    X(ReleaseEvent)              \
    X(ReleaseKernel)             \
    X(ReleaseMemObject)          \
    X(ReleaseProgram)            \
    X(RetainCommandQueue)        \
    X(RetainContext)             \
    X(RetainMemObject)           \
    X(SetKernelArg)              \
    X(WaitForEvents)

typedef struct ptl_cl_functions {
#define PTL_CL_DECLARE(name) __typeof__(cl##name) *(name);
    PTL_CL_FUNCTIONS(PTL_CL_DECLARE)
#undef PTL_CL_DECLARE
} ptl_cl_functions;

/* Filled in once ptl_cl_load() has succeeded. */
extern ptl_cl_functions ptl_cl;

/* Fails if there is no loader, or in a child forked after it was first opened. */
portile_status ptl_cl_load(void);

/* In such a child, any call into the driver may hang. */
bool ptl_cl_is_forked(void);

/* Unlike CL_OUT_OF_RESOURCES, these codes never mean that the device has failed. */
bool ptl_cl_lacks_memory(cl_int code);

portile_status ptl_cl_status_of(cl_int code);

/* These set the last error for a driver's code, where `action` is as "creating a buffer". */
portile_status ptl_cl_fail(cl_int code, const char *action);
portile_status ptl_cl_fail_as(portile_status status, cl_int code, const char *action);

/* A command that has failed counts as complete. */
cl_int ptl_cl_query_completion(cl_event event, bool *is_complete);

/* Whether a question about a caller's object failed through the caller's fault. */
bool ptl_cl_blames_handle(cl_int code);

#endif
