#ifndef PTL_CL_TAYLOR_H
#define PTL_CL_TAYLOR_H

#include "routine.h"

ptl_cl_routine_recipe ptl_cl_taylor_recipe(const ptl_cl_hardware *hardware, portile_dtype dtype,
                                           int width);

portile_status ptl_cl_run_taylor(void *state, const ptl_taylor *problem,
                                 const portile_cl_events *events);

#endif
