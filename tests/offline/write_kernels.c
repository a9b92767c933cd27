/* write_kernels TARGET writes the kernels that the library would compile on that chip into the
 * current folder, as NAME.cl, whose first line is a comment with the build options. */
#include "cl/tile/self_test.h"
#include "tests/ops/programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPU .info.kind = PORTILE_DEVICE_GPU, .local_bytes = 64 << 10, .max_items = 1024
#define NVIDIA_GPU(capability)                                                   \
    .info.kind = PORTILE_DEVICE_GPU, .local_bytes = 48 << 10, .max_items = 1024, \
    .nvidia_capability = (capability), .nvidia_driver = 580
#define INTEL_GPU GPU, .intel_buffer_bytes = INT64_C(4) << 30

static const struct {
    const char *name;
    ptl_cl_hardware hardware;
} targets[] = {
    {"sm_61", {NVIDIA_GPU(61)}},
    {"sm_70", {NVIDIA_GPU(70)}},
    {"sm_75", {NVIDIA_GPU(75)}},
    {"sm_80", {NVIDIA_GPU(80)}},
    {"sm_86", {NVIDIA_GPU(86)}},
    {"sm_87", {NVIDIA_GPU(87)}},
    {"sm_89", {NVIDIA_GPU(89)}},
    {"sm_90", {NVIDIA_GPU(90)}},
    {"sm_100", {NVIDIA_GPU(100)}},
    {"sm_120", {NVIDIA_GPU(120)}},
    {"gfx1100", {GPU, .instruction = PTL_CL_WMMA_GFX11}},
    {"gfx1200", {GPU, .instruction = PTL_CL_WMMA_GFX12}},
    {"gfx90a", {GPU, .instruction = PTL_CL_MFMA_GFX90A}},
    {"gfx942", {GPU, .instruction = PTL_CL_MFMA_GFX942}},
    {"gfx950", {GPU, .instruction = PTL_CL_MFMA_GFX942}},
    {"dg2", {INTEL_GPU, .instruction = PTL_CL_DPAS_8}},
    {"pvc", {INTEL_GPU, .instruction = PTL_CL_DPAS_16}},
};

static void write_file(const op_target *target, ptl_cl_spec spec, const char *name)
{
    char options[PTL_CL_OPTIONS_SIZE], path[128];
    ptl_cl_write_options(&target->hardware, &spec, options);
    (void)snprintf(path, sizeof path, "%s.cl", name);
    FILE *file = fopen(path, "w");
    if (!file || !ptl_cl_write_source(spec.root, options, file)) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

static void write_programs(const ptl_cl_hardware *hardware)
{
    const op_target target = {*hardware, ptl_cl_unit_local_bytes(hardware, PTL_CL_MMA) > 0,
                              write_file};
    if (target.has_mma || hardware->instruction) {
        write_file(&target, ptl_cl_tile_test_spec(hardware, PORTILE_F16), "base_tile_f16");
        write_file(&target, ptl_cl_tile_test_spec(hardware, PORTILE_BF16), "base_tile_bf16");
    }
    attention_programs(&target);
    for (int i = 0; i < op_count; i++)
        if (op_list[i]->programs)
            op_list[i]->programs(&target);
}

int main(int count, char **arguments)
{
    for (size_t i = 0; count == 2 && i < sizeof targets / sizeof *targets; i++) {
        if (strcmp(arguments[1], targets[i].name) == 0) {
            write_programs(&targets[i].hardware);
            return EXIT_SUCCESS;
        }
    }
    (void)fputs("usage: write_kernels TARGET, as sm_90, gfx1100 or dg2\n", stderr);
    return 2;
}
