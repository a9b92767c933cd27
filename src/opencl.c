/* The functions of <portile/opencl.h>. */
#include "cl/backend.h"
#include "cl/open.h"
#include "cl/runtime/buffers.h"
#include "handles.h"

static portile_status require_opencl(const portile_device *device)
{
    if (device->backend != &ptl_opencl_backend)
        return ptl_fail(PORTILE_INVALID, "the device is %s, which is no OpenCL device",
                        device->info.name);
    return PORTILE_OK;
}

static portile_status open_on_queue(void *queue, const ptl_settings *settings,
                                    portile_device_info *info, void **state)
{
    return ptl_cl_open_on_queue(queue, settings, info, state);
}

portile_status portile_cl_wrap_queue(cl_command_queue queue, const portile_device_options *options,
                                     portile_device **device)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    *device = NULL;
    PTL_REQUIRE(queue);
    return ptl_device_new(&ptl_opencl_backend, open_on_queue, queue, options, device);
}

portile_status portile_cl_wrap_buffer(portile_device *device, cl_mem memory,
                                      portile_buffer **buffer)
{
    ptl_enter(__func__);
    PTL_REQUIRE(buffer);
    *buffer = NULL;
    PTL_REQUIRE(device);
    PTL_REQUIRE(memory);
    PTL_TRY(require_opencl(device));
    ptl_memory adopted = {0};
    PTL_TRY(ptl_cl_adopt_memory(device->state, memory, &adopted));
    return ptl_buffer_new(device, &adopted, buffer);
}

portile_status portile_cl_get_queue(const portile_device *device, cl_command_queue *queue)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    PTL_REQUIRE(queue);
    PTL_TRY(require_opencl(device));
    *queue = ptl_cl_queue_of(device->state);
    return PORTILE_OK;
}

portile_status portile_cl_get_buffer(const portile_buffer *buffer, cl_mem *memory)
{
    ptl_enter(__func__);
    PTL_REQUIRE(buffer);
    PTL_REQUIRE(memory);
    PTL_TRY(require_opencl(buffer->device));
    atomic_store(&((portile_buffer *)buffer)->is_private, false);
    *memory = buffer->memory.handle;
    return PORTILE_OK;
}
