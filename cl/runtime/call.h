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

enum { PTL_CL_MOST_BUFFERS = 16 };

/* Every kernel takes one struct, then buffers. */
typedef struct ptl_cl_launch {
    cl_kernel kernel;
    const void *arguments;
    size_t argument_bytes;
    cl_mem buffers[PTL_CL_MOST_BUFFERS];
    int buffer_count;
    int64_t groups;
    int items;
    /* An estimate of one work-group's time, as the plain multiply-adds that would take as long. */
    double group_cost;
} ptl_cl_launch;

/* The cost of a byte of global memory. GPUs do from 10 to 40 multiply-adds in that time. */
#define PTL_CL_BYTE_COST 25.0

portile_status ptl_cl_enqueue(ptl_cl_call *call, const ptl_cl_launch *launch);

/* The most groups that one launch should have, if a compute unit runs `occupancy` at once. */
int64_t ptl_cl_groups_in_a_slice(const ptl_cl_device *device, const ptl_cl_launch *launch,
                                 int occupancy);

/* Runs the groups in as many launches as that takes. `first_group` is the field of the arguments
 * that tells each launch where it starts. */
portile_status ptl_cl_enqueue_groups(ptl_cl_call *call, ptl_cl_launch launch, int64_t *first_group);

#endif
