#include "call.h"

#include "buffers.h"

static portile_status check_wait_list(ptl_cl_device *device, const portile_cl_events *events)
{
    for (size_t i = 0; i < events->wait_count; i++) {
        cl_context context = NULL;
        const cl_int error = events->wait_list[i]
                                 ? ptl_cl.GetEventInfo(events->wait_list[i], CL_EVENT_CONTEXT,
                                                       sizeof(cl_context), (void *)&context, NULL)
                                 : CL_INVALID_EVENT;
        if (!ptl_cl_blames_handle(error))
            PTL_TRY(ptl_cl_check(device, error, "asking about an event"));
        if (context != device->context)
            return ptl_fail(PORTILE_INVALID,
                            "options.events has wait_list[%zu], which is no event of the device's "
                            "context",
                            i);
    }
    return PORTILE_OK;
}

portile_status ptl_cl_begin_call(ptl_cl_device *device, const portile_cl_events *events,
                                 ptl_cl_call *call)
{
    PTL_TRY(ptl_cl_require_usable(device));
    if (events)
        PTL_TRY(check_wait_list(device, events));
    if (events && events->wait_count > 0)
        atomic_store(&device->may_be_held_up, true);
    *call = (ptl_cl_call){.device = device, .events = events};
    pthread_mutex_lock(&device->lock);
    return PORTILE_OK;
}

/* The queue is in order, so only the first command needs the wait list. */
static cl_uint pending_waits(const ptl_cl_call *call)
{
    return call->events && !call->has_launched ? (cl_uint)call->events->wait_count : 0;
}

static bool wants_event(const ptl_cl_call *call)
{
    return call->events && call->events->done;
}

portile_status ptl_cl_enqueue(ptl_cl_call *call, const ptl_cl_launch *launch)
{
    ptl_cl_device *device = call->device;
    cl_int error =
        ptl_cl.SetKernelArg(launch->kernel, 0, launch->argument_bytes, launch->arguments);
    for (int i = 0; i < launch->buffer_count && error == CL_SUCCESS; i++)
        error = ptl_cl.SetKernelArg(launch->kernel, (cl_uint)i + 1, sizeof(cl_mem),
                                    (const void *)&launch->buffers[i]);
    PTL_TRY(ptl_cl_check(device, error, "setting a kernel's arguments"));

    const size_t local = (size_t)launch->items;
    const size_t global = (size_t)launch->groups * local;
    const cl_uint waits = pending_waits(call);
    cl_event event = NULL;
    error = ptl_cl.EnqueueNDRangeKernel(device->queue, launch->kernel, 1, NULL, &global, &local,
                                        waits, waits ? call->events->wait_list : NULL,
                                        wants_event(call) ? &event : NULL);
    PTL_TRY(ptl_cl_check(device, error, "launching a kernel"));
    if (call->latest)
        (void)ptl_cl.ReleaseEvent(call->latest);
    call->latest = event;
    call->has_launched = true;
    return PORTILE_OK;
}

portile_status ptl_cl_end_call(ptl_cl_call *call, portile_status status)
{
    ptl_cl_device *device = call->device;
    if (status == PORTILE_OK && call->events && !call->has_launched) {
        const cl_uint waits = pending_waits(call);
        const cl_int error = ptl_cl.EnqueueMarkerWithWaitList(
            device->queue, waits, waits ? call->events->wait_list : NULL, &call->latest);
        status = ptl_cl_check(device, error, "queueing a marker");
    }
    /* A driver may find only at a launch that the work space doesn't fit. Kept, it would fail
     * smaller calls too. */
    if (status == PORTILE_OUT_OF_MEMORY)
        ptl_cl_release(device, &device->workspace);
    pthread_mutex_unlock(&device->lock);

    /* Another queue may wait for the event, and nobody else would flush ours. */
    if (status == PORTILE_OK && wants_event(call) && device->owns_queue)
        status = ptl_cl_check(device, ptl_cl.Flush(device->queue), "flushing the queue");
    if (status == PORTILE_OK && wants_event(call))
        *call->events->done = call->latest;
    else if (call->latest)
        (void)ptl_cl.ReleaseEvent(call->latest);
    return status;
}
