#ifndef PTL_CPU_TAYLOR_TAYLOR_H
#define PTL_CPU_TAYLOR_TAYLOR_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_taylor(ptl_cpu_device *device, const ptl_taylor *problem);

#endif
