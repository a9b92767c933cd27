#ifndef PTL_CL_PRODUCT_H
#define PTL_CL_PRODUCT_H

#include "cl/runtime/device.h"

portile_status ptl_cl_run_product(void *state, const ptl_product *problem,
                                  const portile_cl_events *events);

#endif
