/* For the suites that call OpenCL themselves. */
#ifndef UNIT_EVENTS_H
#define UNIT_EVENTS_H

#include "cl/runtime/loader.h"
#include "tests/support.h"

#define assert_cl(call) ck_assert_int_eq(call, CL_SUCCESS)

static inline cl_mem memory_of(const portile_buffer *buffer)
{
    cl_mem memory = NULL;
    assert_ok(portile_cl_get_buffer(buffer, &memory));
    return memory;
}

static inline cl_int status_of(cl_event event)
{
    cl_int status = -1;
    assert_cl(
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

/* An event in the buffer's context, which holds up what waits for it until the test opens it. */
static inline cl_event make_gate(const portile_buffer *buffer)
{
    cl_context context = NULL;
    assert_cl(clGetMemObjectInfo(memory_of(buffer), CL_MEM_CONTEXT, sizeof(cl_context),
                                 (void *)&context, NULL));
    cl_int error = 0;
    cl_event gate = clCreateUserEvent(context, &error);
    assert_cl(error);
    return gate;
}

#endif
