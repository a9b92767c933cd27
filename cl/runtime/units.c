#include "units.h"

#include "arguments.h"
#include "nvidia.h"

const char *const ptl_cl_unit_names[PTL_CL_UNITS + 1] = {"fma",  "mma",  "wgmma-tf32", "wgmma",
                                                         "wmma", "mfma", "dpas",       NULL};

static const int unit_of_instruction[] = {
    [PTL_CL_WMMA_GFX11] = PTL_CL_WMMA,  [PTL_CL_WMMA_GFX12] = PTL_CL_WMMA,
    [PTL_CL_MFMA_GFX90A] = PTL_CL_MFMA, [PTL_CL_MFMA_GFX942] = PTL_CL_MFMA,
    [PTL_CL_DPAS_8] = PTL_CL_DPAS,      [PTL_CL_DPAS_16] = PTL_CL_DPAS};

int ptl_cl_instruction_of(const ptl_cl_hardware *hardware)
{
    return hardware->nvidia_capability ? PTL_CL_MMA_SYNC : hardware->instruction;
}

int64_t ptl_cl_shared_bytes(const ptl_cl_hardware *hardware)
{
    const int capability = hardware->nvidia_capability;
    return capability ? ptl_cl_nvidia_shared_bytes(capability) : hardware->local_bytes;
}

/* RDNA 3's matrix unit is half as fast as RDNA 4's. GeForce chips' have a fifth of the rate that
 * Hopper's has through mma. */
float ptl_cl_splitting_speed(const ptl_cl_hardware *hardware)
{
    if (hardware->nvidia_capability)
        return ptl_cl_shared_bytes(hardware) < INT64_C(163) << 10 ? 0.2F : 1;
    return hardware->instruction == PTL_CL_WMMA_GFX11 ? 0.5F : 1;
}

int64_t ptl_cl_unit_local_bytes(const ptl_cl_hardware *hardware, int unit)
{
    /* NVIDIA's driver reports 48 KiB, but lets a static array take all that the chip has. */
    if (unit == PTL_CL_MMA)
        return ptl_cl_has_mma(hardware) ? ptl_cl_shared_bytes(hardware) : 0;
    if (unit == PTL_CL_WGMMA_TF32 || unit == PTL_CL_WGMMA)
        return ptl_cl_has_hopper_units(hardware) ? ptl_cl_shared_bytes(hardware) : 0;
    const bool is_there = unit == PTL_CL_FMA || unit == unit_of_instruction[hardware->instruction];
    return is_there ? hardware->local_bytes : 0;
}
