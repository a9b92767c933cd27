#ifndef PTL_CL_SOFTMAX_SOFTMAX_H
#define PTL_CL_SOFTMAX_SOFTMAX_H

#include "cl/runtime/call.h"

portile_status ptl_cl_run_softmax(void *state, const ptl_softmax *problem,
                                  const portile_cl_events *events);

#endif
