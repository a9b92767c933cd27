/* Opening and closing a device. */
#include "open.h"

#include "cl/elementwise/elementwise.h"
#include "cl/gemm/self_test.h"
#include "cl/gemm/tuning/tuning.h"
#include "cl/runtime/backlog.h"
#include "cl/runtime/listing.h"
#include "cl/runtime/program.h"
#include "cl/runtime/tensor_maps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static portile_status choose_units(ptl_cl_device *device, const char *cap,
                                   portile_device_info *info)
{
    for (int index = 0; index < PTL_CL_UNITS; index++) {
        const char *name = ptl_cl_unit_names[index];
        device->unit_local_bytes[index] = ptl_cl_unit_local_bytes(&device->hardware, index);
        if (index > 0 && device->unit_local_bytes[index] > 0)
            ptl_cl_self_test(device, index);
        if (atomic_load(&device->is_lost))
            return ptl_fail(
                PORTILE_DEVICE_LOST,
                "it was lost in the self-test of the unit %s; PORTILE_KERNELS=%s leaves that out",
                name, ptl_cl_unit_names[ptl_max(index - 1, 0)]);
        const size_t used = strlen(info->units);
        if (device->unit_local_bytes[index] > 0)
            (void)snprintf(info->units + used, sizeof info->units - used, "%s%s", used ? " " : "",
                           name);
        if (cap && strcmp(cap, name) == 0)
            break;
    }
    return PORTILE_OK;
}

static portile_status connect(ptl_cl_device *device, cl_context context, cl_command_queue queue)
{
    cl_int error = CL_SUCCESS;
    if (queue) {
        PTL_TRY(ptl_cl_check(device, ptl_cl.RetainContext(context), "retaining a context"));
        device->context = context;
        PTL_TRY(ptl_cl_check(device, ptl_cl.RetainCommandQueue(queue), "retaining a queue"));
        device->queue = queue;
        atomic_store(&device->backlog.is_shared, true);
        return PORTILE_OK;
    }
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, (cl_context_properties)device->hardware.platform, 0};
    device->context = ptl_cl.CreateContext(properties, 1, &device->hardware.id, NULL, NULL, &error);
    PTL_TRY(ptl_cl_check(device, error, "creating a context"));
    device->queue = ptl_cl.CreateCommandQueue(device->context, device->hardware.id, 0, &error);
    device->owns_queue = true;
    return ptl_cl_check(device, error, "creating a queue");
}

/* With no queue, makes a context and a queue of its own. */
static portile_status open_device(const ptl_cl_hardware *hardware, cl_context context,
                                  cl_command_queue queue, const ptl_settings *settings,
                                  portile_device_info *info, void **state)
{
    ptl_cl_device *device = calloc(1, sizeof *device);
    if (!device)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a device");
    device->hardware = *hardware;
    device->workspace_limit = ptl_min(settings->workspace_bytes, hardware->info.max_buffer_bytes);
    ptl_mutex_init(&device->lock);
    portile_status status = connect(device, context, queue);
    /* So that a broken driver shows at once. */
    if (status == PORTILE_OK)
        status = ptl_cl_prepare_elementwise(device);
    *info = hardware->info;
    if (status == PORTILE_OK)
        status = choose_units(device, settings->unit_cap, info);
    if (status != PORTILE_OK) {
        ptl_cl_close(device);
        return ptl_fail(status, "%s (%s) does not open: %s", hardware->info.name,
                        hardware->info.description, ptl_error_sentence());
    }
    ptl_cl_load_tuning(device);
    *state = device;
    return PORTILE_OK;
}

portile_status ptl_cl_open(int index, const ptl_settings *settings, portile_device_info *info,
                           void **state)
{
    PTL_TRY(ptl_cl_load());
    return open_device(ptl_cl_hardware_at(index), NULL, NULL, settings, info, state);
}

portile_status ptl_cl_open_on_queue(cl_command_queue queue, const ptl_settings *settings,
                                    portile_device_info *info, void **state)
{
    PTL_TRY(ptl_cl_load());
    cl_context context = NULL;
    cl_device_id id = NULL;
    cl_command_queue_properties properties = 0;
    cl_int error = ptl_cl.GetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context),
                                              (void *)&context, NULL);
    if (error == CL_SUCCESS)
        error = ptl_cl.GetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                           (void *)&id, NULL);
    if (error == CL_SUCCESS)
        error = ptl_cl.GetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties,
                                           &properties, NULL);
    if (ptl_cl_blames_handle(error))
        return ptl_fail(PORTILE_INVALID, "queue is not a valid cl_command_queue");
    if (error != CL_SUCCESS)
        return ptl_cl_fail(error, "asking about a queue");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return ptl_fail(PORTILE_INVALID,
                        "queue is out-of-order; Portile's calls rely on an in-order queue");
    ptl_cl_hardware hardware;
    PTL_TRY(ptl_cl_query_hardware(id, &hardware));
    return open_device(&hardware, context, queue, settings, info, state);
}

cl_command_queue ptl_cl_queue_of(void *state)
{
    ptl_cl_device *device = state;
    atomic_store(&device->backlog.is_shared, true);
    return device->queue;
}

/* OpenCL keeps each object until the queued work that uses it is done. */
static void release_driver_objects(ptl_cl_device *device)
{
    /* Waiting anyway keeps the process from exiting under the driver's busy threads. */
    if (device->queue && !ptl_cl_may_be_held_up(&device->backlog))
        (void)ptl_cl.Finish(device->queue);
    ptl_cl_release_backlog(&device->backlog);
    if (device->workspace.handle)
        (void)ptl_cl.ReleaseMemObject(device->workspace.handle);
    if (device->verdicts.handle)
        (void)ptl_cl.ReleaseMemObject(device->verdicts.handle);
    if (device->queue)
        (void)ptl_cl.ReleaseCommandQueue(device->queue);
    if (device->context)
        (void)ptl_cl.ReleaseContext(device->context);
    ptl_mutex_destroy(&device->lock);
}

void ptl_cl_close(void *state)
{
    ptl_cl_device *device = state;
    if (!ptl_cl_is_forked())
        release_driver_objects(device);
    ptl_cl_free_maps(device->maps);
    ptl_cl_free_programs(device);
    free(device->plans);
    free(device->tuning.entries);
    free(device);
}
