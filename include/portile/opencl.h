/* Portile on the caller's own OpenCL queue, buffers and events. Nothing here copies data. */
#ifndef PORTILE_OPENCL_H
#define PORTILE_OPENCL_H

#include <portile/portile.h>

/* Include <CL/cl.h> first, or define this yourself, to use a later OpenCL in your own code. */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Goes in the `events` field of any operation's options, on any OpenCL device. */
struct portile_cl_events {
    size_t size;
    size_t wait_count;
    const cl_event *wait_list; /* the call's work starts after these */
    cl_event *done; /* if not NULL, a successful call leaves here one event for all its work,
                       which the caller releases */
};

#define PORTILE_CL_EVENTS_INIT {sizeof(portile_cl_events), 0, NULL, NULL}

/* A device with its own work space that runs on `queue`, which must be in-order and is retained.
 * Operations only enqueue, and never wait for the queue. They flush it only between the slices of
 * one that takes over about 0.1 s. */
PORTILE_API portile_status portile_cl_wrap_queue(cl_command_queue queue,
                                                 const portile_device_options *options,
                                                 portile_device **device);

/* A buffer over `memory`, a buffer or sub-buffer of the device's context, which is retained. */
PORTILE_API portile_status portile_cl_wrap_buffer(portile_device *device, cl_mem memory,
                                                  portile_buffer **buffer);

/* The objects behind any OpenCL device or buffer. They are borrowed, not retained. From then on,
 * operations never wait for that queue, and that memory is never reused for another buffer. It may
 * be larger than the buffer. */
PORTILE_API portile_status portile_cl_get_queue(const portile_device *device,
                                                cl_command_queue *queue);
PORTILE_API portile_status portile_cl_get_buffer(const portile_buffer *buffer, cl_mem *memory);

#ifdef __cplusplus
}
#endif

#endif
