#ifndef PTL_CL_ATTENTION_TABLES_H
#define PTL_CL_ATTENTION_TABLES_H

#include "cl/runtime/device.h"

/* A layout's table, as tasks.cl describes it. The caller holds the device's lock. */
portile_status ptl_cl_attention_table(ptl_cl_device *device, ptl_pattern *pattern, cl_mem *buffer);

#endif
