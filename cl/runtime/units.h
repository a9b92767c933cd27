/* The units that an OpenCL device may multiply with, and which hardware has each. */
#ifndef PTL_CL_UNITS_H
#define PTL_CL_UNITS_H

#include "hardware.h"

/* The first runs everything everywhere. Then come each vendor's, plainest first. A cap on the units
 * leaves out all that follow it, so a new vendor's go last. */
enum {
    PTL_CL_FMA,
    PTL_CL_MMA,
    PTL_CL_WGMMA_TF32,
    PTL_CL_WGMMA,
    PTL_CL_WMMA,
    PTL_CL_MFMA,
    PTL_CL_DPAS,
    PTL_CL_UNITS
};

extern const char *const ptl_cl_unit_names[PTL_CL_UNITS + 1];

/* The local memory that a work-group of the unit can use there, or 0 if the unit can't run. */
int64_t ptl_cl_unit_local_bytes(const ptl_cl_hardware *hardware, int unit);

/* For the tile layer, on a device with a matrix unit. The host must say, since ROCm's compiler may
 * not define the chip's own macro. */
int ptl_cl_instruction_of(const ptl_cl_hardware *hardware);

/* The local memory of one compute unit, as far as that is known. */
int64_t ptl_cl_shared_bytes(const ptl_cl_hardware *hardware);

/* The matrix unit's rate beside plain multiply-add, where 1 is usual for its instruction. */
float ptl_cl_splitting_speed(const ptl_cl_hardware *hardware);

#endif
