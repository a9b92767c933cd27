#ifndef PTL_CPU_SOFTMAX_SOFTMAX_H
#define PTL_CPU_SOFTMAX_SOFTMAX_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_softmax(void *state, const ptl_softmax *problem,
                               const portile_cl_events *events);

#endif
