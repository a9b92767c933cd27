/* One operation's launches: they hold the device's lock, start after the caller's wait list, and
 * end in one event. */
#ifndef PTL_CL_CALL_H
#define PTL_CL_CALL_H

#include "device.h"

typedef struct ptl_cl_call {
    ptl_cl_device *device;
    const portile_cl_events *events;
    bool has_launched;
    cl_event latest;
} ptl_cl_call;

/* On success, ptl_cl_end_call must follow. */
portile_status ptl_cl_begin_call(ptl_cl_device *device, const portile_cl_events *events,
                                 ptl_cl_call *call);

/* Passes a failed `status` on. */
portile_status ptl_cl_end_call(ptl_cl_call *call, portile_status status);

/* Every kernel takes one struct, then buffers. */
typedef struct ptl_cl_launch {
    cl_kernel kernel;
    const void *arguments;
    size_t argument_bytes;
    cl_mem buffers[5];
    int buffer_count;
    int64_t groups;
    int items;
} ptl_cl_launch;

/* Keeps a launch's work-items within what 32-bit drivers count. */
#define PTL_CL_MAX_LAUNCH_ITEMS (INT64_C(1) << 30)

portile_status ptl_cl_enqueue(ptl_cl_call *call, const ptl_cl_launch *launch);

#endif
