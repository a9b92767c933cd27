/* What NVIDIA's chips and drivers can do, which OpenCL doesn't tell. */
#ifndef PTL_CL_NVIDIA_H
#define PTL_CL_NVIDIA_H

#include "hardware.h"

/* The f32 multiply-adds a cycle of one compute unit. */
int ptl_cl_nvidia_lanes(int capability);

/* The local memory that a compute unit's work-groups share, less the 1 KiB that the driver keeps.
 */
int64_t ptl_cl_nvidia_shared_bytes(int capability);

/* The registers that a work-item may have, if `occupancy` work-groups are to share a compute unit.
 */
int ptl_cl_nvidia_register_cap(int items, int occupancy);

/* Whether the chip and its driver take the instructions of tile/ptx.cl. */
bool ptl_cl_has_mma(const ptl_cl_hardware *hardware);

bool ptl_cl_has_hopper_units(const ptl_cl_hardware *hardware);

/* Logs any unit that the chip has, and its driver rules out. */
void ptl_cl_warn_of_old_driver(const ptl_cl_hardware *hardware);

#endif
