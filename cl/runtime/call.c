#include "call.h"

#include "backlog.h"
#include "buffers.h"

/* Keeps a launch's work-items within what 32-bit drivers count. */
#define MOST_LAUNCH_ITEMS (INT64_C(1) << 30)
/* For more, PoCL compiles a kernel a second time, which slows the tests of the kernels for GPUs. */
#define SMALL_GRID_ITEMS 65534

static portile_status check_wait_list(ptl_cl_device *device, const portile_cl_events *events,
                                      bool *is_complete)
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
        if (*is_complete && !atomic_load(&device->backlog.is_shared))
            PTL_TRY(ptl_cl_check(device, ptl_cl_query_completion(events->wait_list[i], is_complete),
                                 "asking about an event"));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_begin_call(ptl_cl_device *device, const portile_cl_events *events,
                                 ptl_cl_call *call)
{
    PTL_TRY(ptl_cl_require_usable(device));
    bool can_start = true;
    if (events)
        PTL_TRY(check_wait_list(device, events, &can_start));
    *call = (ptl_cl_call){.device = device, .events = events};
    ptl_mutex_lock(&device->lock);
    const portile_status status = ptl_cl_await_backlog(device);
    if (status != PORTILE_OK)
        ptl_mutex_unlock(&device->lock);
    else if (!can_start)
        ptl_cl_gate_backlog(&device->backlog);
    return status;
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

static cl_int launch_once(const ptl_cl_call *call, const ptl_cl_launch *launch, cl_event *event)
{
    const size_t local = (size_t)launch->items;
    const size_t global = (size_t)launch->groups * local;
    const cl_uint waits = pending_waits(call);
    return ptl_cl.EnqueueNDRangeKernel(call->device->queue, launch->kernel, 1, NULL, &global,
                                       &local, waits, waits ? call->events->wait_list : NULL,
                                       wants_event(call) ? event : NULL);
}

static double seconds_of(const ptl_cl_device *device, double cost)
{
    return cost / device->hardware.fma_rate;
}

portile_status ptl_cl_enqueue(ptl_cl_call *call, const ptl_cl_launch *launch)
{
    ptl_cl_device *device = call->device;
    PTL_TRY(ptl_cl_add_to_backlog(device,
                                  seconds_of(device, launch->group_cost * (double)launch->groups)));
    cl_int error =
        ptl_cl.SetKernelArg(launch->kernel, 0, launch->argument_bytes, launch->arguments);
    for (int i = 0; i < launch->buffer_count && error == CL_SUCCESS; i++)
        error = ptl_cl.SetKernelArg(launch->kernel, (cl_uint)i + 1, sizeof(cl_mem),
                                    (const void *)&launch->buffers[i]);
    PTL_TRY(ptl_cl_check(device, error, "setting a kernel's arguments"));

    cl_event event = NULL;
    error = launch_once(call, launch, &event);
    if (ptl_cl_make_room(device, error))
        error = launch_once(call, launch, &event);
    PTL_TRY(ptl_cl_check(device, error, "launching a kernel"));
    if (call->latest)
        (void)ptl_cl.ReleaseEvent(call->latest);
    call->latest = event;
    call->has_launched = true;
    return PORTILE_OK;
}

int64_t ptl_cl_groups_in_a_slice(const ptl_cl_device *device, const ptl_cl_launch *launch,
                                 int occupancy)
{
    if (device->forced.tiles_per_launch)
        return device->forced.tiles_per_launch;
    /* Fewer groups than the device runs at once would take no less time. */
    const int64_t wave = device->hardware.info.compute_units * occupancy;
    const double waves =
        PTL_CL_SLICE_SECONDS / seconds_of(device, launch->group_cost * (double)wave);
    const int64_t most =
        (device->forced.gpu_configuration ? SMALL_GRID_ITEMS : MOST_LAUNCH_ITEMS) / launch->items;
    return waves < (double)most ? ptl_min(ptl_max((int64_t)waves, 1) * wave, most) : most;
}

portile_status ptl_cl_enqueue_groups(ptl_cl_call *call, ptl_cl_launch launch, int64_t *first_group)
{
    const int64_t groups = launch.groups;
    const int64_t most = ptl_cl_groups_in_a_slice(call->device, &launch, 1);
    for (*first_group = 0; *first_group < groups; *first_group += most) {
        launch.groups = ptl_min(most, groups - *first_group);
        PTL_TRY(ptl_cl_enqueue(call, &launch));
    }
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
    if (status == PORTILE_OK)
        status = ptl_cl_mark_backlog(device);
    /* A driver may find only at a launch that the work space doesn't fit. Kept, it would fail
     * smaller calls too. */
    if (status == PORTILE_OUT_OF_MEMORY)
        ptl_cl_release(&device->workspace);
    ptl_mutex_unlock(&device->lock);

    /* Another queue may wait for the event, and nobody else would flush ours. */
    if (status == PORTILE_OK && wants_event(call) && device->owns_queue)
        status = ptl_cl_check(device, ptl_cl.Flush(device->queue), "flushing the queue");
    if (status == PORTILE_OK && wants_event(call))
        *call->events->done = call->latest;
    else if (call->latest)
        (void)ptl_cl.ReleaseEvent(call->latest);
    return status;
}
