/* Whether a device still works. OpenCL has no code for a loss: after a fault or a reset, a driver
 * may answer every call with any error. So an error that may mean one is followed by a probe. */
#include "device.h"
#include "src/core/buffer_pool.h"

portile_status ptl_cl_require_usable(const void *state)
{
    const ptl_cl_device *device = state;
    if (ptl_cl_is_forked())
        return ptl_cl_load();
    if (atomic_load(&device->is_lost))
        return ptl_fail(PORTILE_DEVICE_LOST, "the device %s was lost earlier; release it",
                        device->hardware.info.name);
    return PORTILE_OK;
}

/* A marker needs nothing but a working queue. */
static bool queue_works(const ptl_cl_device *device, bool may_wait)
{
    cl_event marker = NULL;
    cl_int error = ptl_cl.EnqueueMarkerWithWaitList(device->queue, 0, NULL, &marker);
    if (error == CL_SUCCESS) {
        error = may_wait ? ptl_cl.WaitForEvents(1, &marker) : CL_SUCCESS;
        (void)ptl_cl.ReleaseEvent(marker);
    }
    return error == CL_SUCCESS || ptl_cl_lacks_memory(error);
}

static portile_status lose(ptl_cl_device *device, cl_int code, const char *action)
{
    atomic_store(&device->is_lost, true);
    return ptl_cl_fail_as(PORTILE_DEVICE_LOST, code, action);
}

static portile_status judge(ptl_cl_device *device, cl_int code, const char *action, bool may_wait)
{
    if (ptl_cl_status_of(code) == PORTILE_OUT_OF_MEMORY)
        (void)ptl_pool_empty(NULL);
    if (ptl_cl_status_of(code) == PORTILE_DEVICE_LOST ||
        (device->queue && !ptl_cl_lacks_memory(code) && !queue_works(device, may_wait)))
        return lose(device, code, action);
    return ptl_cl_fail(code, action);
}

portile_status ptl_cl_check(ptl_cl_device *device, cl_int code, const char *action)
{
    return code == CL_SUCCESS ? PORTILE_OK : judge(device, code, action, false);
}

bool ptl_cl_make_room(ptl_cl_device *device, cl_int code)
{
    if (ptl_cl_status_of(code) != PORTILE_OUT_OF_MEMORY)
        return false;
    const bool had_pooled = ptl_pool_empty(NULL);
    /* A released buffer is freed only when its work is done. The marker goes in before the test,
     * so that it can't end up behind another thread's wait list. */
    cl_event marker = NULL;
    if (ptl_cl.EnqueueMarkerWithWaitList(device->queue, 0, NULL, &marker) != CL_SUCCESS)
        return false;
    const bool is_worth_repeating = ptl_cl_may_be_held_up(&device->backlog)
                                        ? had_pooled
                                        : ptl_cl.WaitForEvents(1, &marker) == CL_SUCCESS;
    (void)ptl_cl.ReleaseEvent(marker);
    return is_worth_repeating;
}

portile_status ptl_cl_check_wait(ptl_cl_device *device, cl_int code, const char *action)
{
    return code == CL_SUCCESS ? PORTILE_OK : judge(device, code, action, true);
}

portile_status ptl_cl_drain(ptl_cl_device *device, portile_status failure)
{
    const cl_int error = ptl_cl.Finish(device->queue);
    if (error == CL_SUCCESS || atomic_load(&device->is_lost))
        return failure;
    return lose(device, error, "waiting for the work of a failed call");
}
