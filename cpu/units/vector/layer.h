/* The kernels of units/layer.h. The scalar unit includes this too, so they use only the loads
 * and stores, splat, multiply_add and the compiler's vector operators. */
#ifndef PTL_CPU_UNITS_VECTOR_LAYER_H
#define PTL_CPU_UNITS_VECTOR_LAYER_H

#include "cpu/units/vector/norm.h"
#include "cpu/units/vector/norm_sums.h"
#include "cpu/units/vector/rotary.h"
#include "cpu/units/vector/take.h"

static const ptl_cpu_layer_kernels layer_kernels = {
    sum_row, sum_quickly, normalise, turn_halves, turn_neighbours, stream, end_streaming};

#endif
