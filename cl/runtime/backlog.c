#include "backlog.h"

/* A batch ends at whichever comes first. New buffers count because the driver frees a released one
 * only when its work is done. */
#define BATCH_SECONDS (PTL_CL_SLICE_SECONDS / 2)
#define BATCH_LAUNCHES 256
#define BATCH_BYTES (INT64_C(64) << 20)

static void forget(cl_event *event)
{
    if (*event)
        (void)ptl_cl.ReleaseEvent(*event);
    *event = NULL;
}

static portile_status flush(ptl_cl_device *device)
{
    device->backlog.unflushed_seconds = 0;
    return ptl_cl_check(device, ptl_cl.Flush(device->queue), "flushing the queue");
}

static portile_status mark(ptl_cl_device *device, cl_event *marker)
{
    PTL_TRY(ptl_cl_check(device, ptl_cl.EnqueueMarkerWithWaitList(device->queue, 0, NULL, marker),
                         "queueing a marker"));
    return flush(device);
}

static portile_status check_gate(ptl_cl_device *device)
{
    ptl_cl_backlog *backlog = &device->backlog;
    bool is_complete = false;
    PTL_TRY(ptl_cl_check(device, ptl_cl_query_completion(backlog->gate, &is_complete),
                         "asking about an event"));
    if (is_complete) {
        forget(&backlog->gate);
        atomic_store(&backlog->is_gated, false);
    }
    return PORTILE_OK;
}

portile_status ptl_cl_await_backlog(ptl_cl_device *device)
{
    ptl_cl_backlog *backlog = &device->backlog;
    /* Between calls, flushing a wrapped queue is up to its owner. */
    if (!device->owns_queue)
        backlog->unflushed_seconds = 0;
    if (backlog->gate)
        PTL_TRY(check_gate(device));
    if (!backlog->markers[0] || ptl_cl_may_be_held_up(backlog))
        return PORTILE_OK;
    const cl_int error = ptl_cl.WaitForEvents(1, &backlog->markers[0]);
    forget(&backlog->markers[0]);
    return ptl_cl_check_wait(device, error, "waiting for earlier work");
}

portile_status ptl_cl_add_to_backlog(ptl_cl_device *device, double seconds)
{
    ptl_cl_backlog *backlog = &device->backlog;
    if (backlog->unflushed_seconds > 0 &&
        backlog->unflushed_seconds + seconds > PTL_CL_SLICE_SECONDS)
        PTL_TRY(flush(device));
    backlog->unflushed_seconds += seconds;
    backlog->seconds += seconds;
    backlog->launches = (int)ptl_min(backlog->launches + 1, BATCH_LAUNCHES);
    return PORTILE_OK;
}

portile_status ptl_cl_mark_backlog(ptl_cl_device *device)
{
    ptl_cl_backlog *backlog = &device->backlog;
    if (atomic_load(&backlog->is_shared))
        return PORTILE_OK;
    if (atomic_load(&backlog->is_gated) && !backlog->gate)
        PTL_TRY(mark(device, &backlog->gate));
    if (backlog->seconds < BATCH_SECONDS && backlog->launches < BATCH_LAUNCHES &&
        atomic_load(&backlog->allocated_bytes) < BATCH_BYTES)
        return PORTILE_OK;
    backlog->seconds = 0;
    backlog->launches = 0;
    atomic_store(&backlog->allocated_bytes, 0);
    forget(&backlog->markers[0]);
    backlog->markers[0] = backlog->markers[1];
    backlog->markers[1] = NULL;
    return mark(device, &backlog->markers[1]);
}

void ptl_cl_gate_backlog(ptl_cl_backlog *backlog)
{
    forget(&backlog->gate);
    atomic_store(&backlog->is_gated, true);
}

void ptl_cl_release_backlog(ptl_cl_backlog *backlog)
{
    forget(&backlog->gate);
    forget(&backlog->markers[0]);
    forget(&backlog->markers[1]);
}
