/* add and copy. See backend.h for the table's entries. */
#ifndef PTL_CL_ELEMENTWISE_H
#define PTL_CL_ELEMENTWISE_H

#include "device.h"

portile_status ptl_cl_run_elementwise(void *state, const ptl_elementwise *problem,
                                      const portile_cl_events *events);

portile_status ptl_cl_transfer(void *state, const ptl_elementwise *copy, void *data, int64_t bytes);

#endif
