/* The tensor maps that tell Hopper's TMA a matrix's shape. They hold no address (see tile/tma.cl),
 * so those of recent shapes are kept, and only a new shape costs a launch. */
#ifndef PTL_CL_TENSOR_MAPS_H
#define PTL_CL_TENSOR_MAPS_H

#include "call.h"

/* All that a slot's maps depend on. */
typedef struct ptl_cl_map_key {
    cl_kernel writer;
    int64_t sizes[6];
} ptl_cl_map_key;

/* Finds the key's slot in `*buffer`. For a new key, one work-item of the writer fills the slot
 * first, from the launch's arguments, of which `slot` is a field. */
portile_status ptl_cl_prepare_maps(ptl_cl_call *call, const ptl_cl_map_key *key,
                                   const ptl_cl_launch *launch, int *slot, cl_mem *buffer);

void ptl_cl_free_maps(ptl_cl_maps *maps);

#endif
