#include "loader.h"

#include "src/core/fork.h"
#include "src/core/report.h"
#include "src/core/system.h"

#include <stdatomic.h>
#include <stdio.h>

ptl_cl_functions ptl_cl;

static atomic_uint loaded_in_generation; /* 0 while no driver can have started */
static char failure[256];

static void bind(void *library, const char *name, void *function)
{
    if (!ptl_bind_symbol(library, name, function))
        (void)snprintf(failure, sizeof failure, PTL_CL_LOADER " lacks %s, which OpenCL 1.2 has",
                       name);
}

/* The library stays open for good: drivers start threads that outlive their objects. */
static void open_loader(void)
{
    /* First, as another thread may fork while a driver is starting. */
    atomic_store(&loaded_in_generation, ptl_fork_generation());
    void *library = ptl_open_library(PTL_CL_LOADER);
    if (!library) {
        atomic_store(&loaded_in_generation, 0);
        char reason[sizeof failure - 32];
        ptl_library_error(reason, sizeof reason);
        (void)snprintf(failure, sizeof failure, "there is no OpenCL loader (%s)", reason);
        return;
    }
#define BIND(name) bind(library, "cl" #name, (void *)&ptl_cl.name);
    PTL_CL_FUNCTIONS(BIND)
#undef BIND
}

bool ptl_cl_is_forked(void)
{
    const unsigned generation = atomic_load(&loaded_in_generation);
    return generation != 0 && generation != ptl_fork_generation();
}

portile_status ptl_cl_load(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    if (ptl_cl_is_forked())
        return ptl_fail(PORTILE_DEVICE_LOST,
                        "OpenCL does not work in a process forked after it started; use the device "
                        "\"cpu\" here, or start the process with exec");
    ptl_run_once(&once, open_loader);
    return *failure ? ptl_fail(PORTILE_NO_DEVICE, "%s", failure) : PORTILE_OK;
}

bool ptl_cl_lacks_memory(cl_int code)
{
    return code == CL_OUT_OF_HOST_MEMORY || code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
           code == CL_INVALID_BUFFER_SIZE;
}

portile_status ptl_cl_status_of(cl_int code)
{
    enum { NVIDIA_FAULT = -9999 };
    if (ptl_cl_lacks_memory(code) || code == CL_OUT_OF_RESOURCES)
        return PORTILE_OUT_OF_MEMORY;
    /* After a fault, NVIDIA's queues become invalid. */
    if (code == CL_DEVICE_NOT_AVAILABLE || code == CL_INVALID_COMMAND_QUEUE || code == NVIDIA_FAULT)
        return PORTILE_DEVICE_LOST;
    return PORTILE_DRIVER_ERROR;
}

portile_status ptl_cl_fail_as(portile_status status, cl_int code, const char *action)
{
    const char *event = "the driver failed";
    if (status == PORTILE_OUT_OF_MEMORY)
        event = "the driver ran out of memory or resources";
    if (status == PORTILE_DEVICE_LOST)
        event = "the device was lost";
    return ptl_fail(status, "%s while %s (OpenCL error %d)", event, action, code);
}

portile_status ptl_cl_fail(cl_int code, const char *action)
{
    return ptl_cl_fail_as(ptl_cl_status_of(code), code, action);
}

bool ptl_cl_blames_handle(cl_int code)
{
    return code == CL_INVALID_VALUE || code == CL_INVALID_CONTEXT ||
           code == CL_INVALID_COMMAND_QUEUE || code == CL_INVALID_MEM_OBJECT ||
           code == CL_INVALID_EVENT;
}

cl_int ptl_cl_query_completion(cl_event event, bool *is_complete)
{
    cl_int state = CL_QUEUED;
    const cl_int error =
        ptl_cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    *is_complete = state <= CL_COMPLETE;
    return error;
}
