#ifndef PTL_CPU_SOFTMAX_SOFTMAX_H
#define PTL_CPU_SOFTMAX_SOFTMAX_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_softmax(ptl_cpu_device *device, const ptl_softmax *problem);

#endif
