/* copy, add and mul. See backend.h for the table's entries. */
#ifndef PTL_CL_ELEMENTWISE_ELEMENTWISE_H
#define PTL_CL_ELEMENTWISE_ELEMENTWISE_H

#include "cl/operations.h"
#include "cl/runtime/call.h"
#include "cl/runtime/spec.h"

extern const ptl_cl_spec ptl_cl_elementwise_spec;

/* Builds the program ahead of its first use. */
portile_status ptl_cl_prepare_elementwise(ptl_cl_device *device);

/* As a step of another operation. */
portile_status ptl_cl_enqueue_elementwise(ptl_cl_call *call, const ptl_elementwise *problem);

portile_status ptl_cl_transfer(void *state, const ptl_elementwise *copy, void *data, int64_t bytes);

#endif
