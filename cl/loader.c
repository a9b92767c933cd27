#include "loader.h"

#include "src/fork.h"
#include "src/report.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#ifdef __APPLE__
#define LOADER "/System/Library/Frameworks/OpenCL.framework/OpenCL"
#else
#define LOADER "libOpenCL.so.1"
#endif

ptl_cl_functions ptl_cl;

static atomic_uint loaded_in_generation; /* 0 while no driver can have started */
static char failure[256];

static void bind(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, (const void *)&symbol, sizeof symbol);
    if (!symbol)
        (void)snprintf(failure, sizeof failure, LOADER " lacks %s, which OpenCL 1.2 has", name);
}

/* The library stays open for good: drivers start threads that outlive their objects. */
static void open_loader(void)
{
    void *library = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        (void)snprintf(failure, sizeof failure, "there is no OpenCL loader (%s)", dlerror());
        return;
    }
    atomic_store(&loaded_in_generation, ptl_fork_generation());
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
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (ptl_cl_is_forked())
        return ptl_fail(PORTILE_DEVICE_LOST,
                        "OpenCL does not work in a process forked after it started; use the device "
                        "\"cpu\" here, or start the process with exec");
    (void)pthread_once(&once, open_loader);
    return *failure ? ptl_fail(PORTILE_NO_DEVICE, "%s", failure) : PORTILE_OK;
}

portile_status ptl_cl_fail(cl_int code, const char *action)
{
    enum { NVIDIA_FAULT = -9999 };
    switch (code) {
    case CL_OUT_OF_HOST_MEMORY:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_INVALID_BUFFER_SIZE:
        return ptl_fail(PORTILE_OUT_OF_MEMORY,
                        "the driver ran out of memory or resources while %s (OpenCL error %d)",
                        action, code);
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_INVALID_COMMAND_QUEUE: /* what NVIDIA's queues become after a fault */
    case NVIDIA_FAULT:
        return ptl_fail(PORTILE_DEVICE_LOST, "the device was lost while %s (OpenCL error %d)",
                        action, code);
    default:
        return ptl_fail(PORTILE_DRIVER_ERROR, "the driver failed while %s (OpenCL error %d)",
                        action, code);
    }
}
