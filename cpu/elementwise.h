/* add and copy. */
#ifndef PTL_CPU_ELEMENTWISE_H
#define PTL_CPU_ELEMENTWISE_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_elementwise(void *state, const ptl_elementwise *problem,
                                   const portile_cl_events *events);

#endif
