/* add and copy. */
#ifndef PTL_CPU_ELEMENTWISE_H
#define PTL_CPU_ELEMENTWISE_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_elementwise(ptl_cpu_device *device, const ptl_elementwise *problem);

#endif
