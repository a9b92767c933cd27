#include "described.h"

#include "cl/gemm/plan.h"
#include "cl/gemm/tuning/class.h"
#include "fuzz.h"

#define HARDWARE(type, units)                                                       \
    .fma_rate = 1e11 * (units), .info.kind = (type), .info.compute_units = (units), \
    .local_bytes = 64 << 10, .max_items = 1024

ptl_cl_device *described_device(int index)
{
    static const ptl_cl_hardware hardware[DESCRIBED_DEVICES] = {
        {HARDWARE(PORTILE_DEVICE_GPU, 132), .nvidia_capability = 90, .nvidia_driver = 580},
        {HARDWARE(PORTILE_DEVICE_CPU, 2)},
        {HARDWARE(PORTILE_DEVICE_GPU, 304), .instruction = PTL_CL_MFMA_GFX942},
        {HARDWARE(PORTILE_DEVICE_GPU, 512), .instruction = PTL_CL_DPAS_8}};
    static ptl_cl_device described;
    ptl_cl_device *device = &described;
    device->hardware = hardware[index];
    device->workspace_limit = 256 << 20;
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        device->unit_local_bytes[unit] = ptl_cl_unit_local_bytes(&device->hardware, unit);
    return device;
}

void require_sound_plan(const ptl_cl_device *device, const ptl_gemm *gemm)
{
    ptl_cl_problem problem;
    ptl_cl_describe(gemm, &problem);
    ptl_cl_plan plan;
    REQUIRE(ptl_cl_make_plan(device, &problem, &plan) == PORTILE_OK);
    const ptl_cl_gemm_unit *unit = plan.config.unit;
    const ptl_tile *tile = &plan.config.tile;
    REQUIRE(unit && unit->serves(gemm));
    REQUIRE(ptl_cl_admits_tile(device, (int)(unit - ptl_cl_gemm_units), tile));
    REQUIRE(plan.tiles > 0 && plan.slices >= 1 && plan.slices <= PTL_CL_MAX_SLICES);
    if (!plan.tables)
        REQUIRE(plan.tiles_m * tile->m >= problem.gemm.m &&
                plan.tiles_n * tile->n >= problem.gemm.n);
    double bytes = plan.repack_bytes + (double)(plan.panel_bytes + ptl_cl_carry_bytes(&plan));
    bytes += (double)(ptl_cl_partial_bytes(&problem.gemm, &plan) + ptl_cl_piece_bytes(&plan));
    REQUIRE(bytes <= (double)device->workspace_limit);
}
