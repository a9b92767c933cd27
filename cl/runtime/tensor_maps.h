/* The tensor maps that tell Hopper's TMA a matrix's shape. They hold no address (see
 * tile/tma.cl), so those of recent shapes are kept, and only a new shape costs a launch. */
#ifndef PTL_CL_TENSOR_MAPS_H
#define PTL_CL_TENSOR_MAPS_H

#include "arguments.h"
#include "call.h"

/* Sets the arguments' map_slot, within device->maps.buffer. */
portile_status ptl_cl_prepare_maps(ptl_cl_call *call, const ptl_cl_variant *variant,
                                   ptl_cl_gemm *arguments);

#endif
