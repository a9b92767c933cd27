#include "target.h"

#include "cl/runtime/device.h"
#include "cl/runtime/loader.h"
#include "src/handles.h"

#include <string.h>

bool target_open(const char *name, target *opened)
{
    *opened = (target){NULL, PORTILE_DEVICE_INFO_INIT};
    if (portile_device_open(name, NULL, &opened->device) != PORTILE_OK)
        return false;
    if (portile_device_get_info(opened->device, &opened->info) == PORTILE_OK)
        return true;
    portile_device_release(opened->device);
    return false;
}

bool target_describe(const char *name, portile_device_info *info)
{
    target opened;
    if (!target_open(name, &opened))
        return false;
    *info = opened.info;
    portile_device_release(opened.device);
    return true;
}

bool target_is_host(const target *where)
{
    return strcmp(where->info.name, "cpu") == 0;
}

bool target_is_opencl(const target *where)
{
    return !target_is_host(where);
}

ptl_cl_device *target_cl_device(const target *where)
{
    return where->device->state;
}

bool target_runs_on_cpu(const target *where)
{
    return where->info.kind == PORTILE_DEVICE_CPU;
}

/* The rest is for the system, and for the work space that each library allocates by itself. */
double target_usable_bytes(const target *where)
{
    return (double)where->info.memory_bytes * (target_is_host(where) ? 0.5 : 0.75);
}

size_t target_count_tuned(const target *where)
{
    return target_is_host(where) ? 0 : target_cl_device(where)->tuning.count;
}

const char *target_kind_name(const portile_device_info *info)
{
    if (info->kind == PORTILE_DEVICE_CPU)
        return "cpu";
    return info->kind == PORTILE_DEVICE_GPU ? "gpu" : "other";
}

bool target_query(const target *where, unsigned parameter, void *value, size_t size)
{
    cl_command_queue queue;
    if (target_is_host(where) || portile_cl_get_queue(where->device, &queue) != PORTILE_OK)
        return false;
    cl_device_id id = target_cl_device(where)->hardware.id;
    return ptl_cl.GetDeviceInfo(id, parameter, size, value, NULL) == CL_SUCCESS;
}
