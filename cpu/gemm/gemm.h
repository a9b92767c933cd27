/* The tiled product, for dense, block-sparse and pair operands alike. */
#ifndef PTL_CPU_PRODUCT_H
#define PTL_CPU_PRODUCT_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_product(ptl_cpu_device *device, const ptl_product *product);

#endif
