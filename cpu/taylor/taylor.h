#ifndef PTL_CPU_TAYLOR_TAYLOR_H
#define PTL_CPU_TAYLOR_TAYLOR_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_taylor(void *state, const ptl_taylor *problem,
                              const portile_cl_events *events);

#endif
