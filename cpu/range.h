/* A look at a product's values, for a unit that doesn't cover the whole range of f32. */
#ifndef PTL_CPU_RANGE_H
#define PTL_CPU_RANGE_H

#include "cpu/device.h"

/* Whether a factor of the PTL_PAIRS operand is smaller in magnitude than `least`, and not 0. */
bool ptl_cpu_has_smaller_factor(ptl_cpu_device *device, const ptl_product *product, float least);

#endif
