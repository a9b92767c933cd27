#include "spec.h"

#include "arguments.h"

#include <string.h>

_Static_assert(offsetof(ptl_cl_spec, constants) ==
                   (1 + PTL_CL_PROGRAM_KERNELS) * sizeof(void *) + 4 * sizeof(int32_t),
               "padding would spoil the key");

bool ptl_cl_same_spec(const ptl_cl_spec *x, const ptl_cl_spec *y)
{
    const size_t constant_bytes = (size_t)x->constant_count * sizeof *x->constants;
    return memcmp(x, y, offsetof(ptl_cl_spec, constants) + constant_bytes) == 0;
}

static void add_flag(char *options, const char *flag)
{
    const size_t used = strlen(options);
    (void)snprintf(options + used, PTL_CL_OPTIONS_SIZE - used, " %s", flag);
}

static void add_value(char *options, const char *prefix, const char *name, int value)
{
    const size_t used = strlen(options);
    (void)snprintf(options + used, PTL_CL_OPTIONS_SIZE - used, " %s%s=%d", prefix, name, value);
}

static void add_intel_options(const ptl_cl_hardware *hardware, const ptl_cl_spec *spec,
                              char *options)
{
    /* Without this, Intel's compiler may keep offsets in 32 bits. */
    if (hardware->intel_buffer_bytes > 0)
        add_flag(options, "-cl-intel-greater-than-4GB-buffer-required");
    if (hardware->instruction != PTL_CL_DPAS_8 && hardware->instruction != PTL_CL_DPAS_16)
        return;
    add_value(options, "-D", "INTEL_SUB_GROUP", hardware->instruction == PTL_CL_DPAS_8 ? 8 : 16);
    /* GPUs with dpas can give twice the registers to half as many threads. */
    if (spec->wants_intel_registers)
        add_flag(options, "-cl-intel-256-GRF-per-thread");
}

void ptl_cl_write_options(const ptl_cl_hardware *hardware, const ptl_cl_spec *spec,
                          char options[PTL_CL_OPTIONS_SIZE])
{
    /* Some compilers print their warnings, and the library must stay silent. */
    (void)snprintf(options, PTL_CL_OPTIONS_SIZE, "-cl-std=CL1.2 -w");
    add_value(options, "-D", "ON_CPU", ptl_cl_wants_cpu_kernels(hardware));
    add_value(options, "-D", "ON_NVIDIA", hardware->nvidia_capability > 0);
    if (hardware->is_llvmpipe)
        add_flag(options, "-DON_LLVMPIPE");
    if (hardware->info.kind == PORTILE_DEVICE_GPU && !hardware->nvidia_capability)
        add_flag(options, "-DSPARES_REGISTERS");
    for (int i = 0; i < spec->constant_count; i++)
        add_value(options, "-D", spec->constants[i].name, (int)spec->constants[i].value);
    if (hardware->nvidia_capability && spec->nvidia_registers)
        add_value(options, "-", "cl-nv-maxrregcount", spec->nvidia_registers);
    add_intel_options(hardware, spec, options);
}

bool ptl_cl_write_source(const ptl_cl_root *root, const char *options, FILE *file)
{
    bool is_written = fprintf(file, "// %s\n", options) > 0;
    for (int i = 0; is_written && i < root->count; i++)
        is_written = fputs(root->texts[i], file) >= 0;
    return fclose(file) == 0 && is_written;
}
