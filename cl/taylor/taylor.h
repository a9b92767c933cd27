/* Taylor attention, and the gradients of it and of k_cross_mm. */
#ifndef PTL_CL_TAYLOR_TAYLOR_H
#define PTL_CL_TAYLOR_TAYLOR_H

#include "src/core/taylor.h"

portile_status ptl_cl_run_taylor(void *state, const ptl_taylor *problem,
                                 const portile_cl_events *events);
portile_status ptl_cl_run_taylor_backward(void *state, const ptl_taylor_backward *problem,
                                          const portile_cl_events *events);
portile_status ptl_cl_run_k_cross_backward(void *state, const ptl_k_cross_backward *problem,
                                           const portile_cl_events *events);

#endif
