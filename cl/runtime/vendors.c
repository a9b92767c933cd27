#include "vendors.h"

#include "arguments.h"
#include "nvidia.h"

#include <stdlib.h>
#include <string.h>

enum {
    AMD_VENDOR_ID = 0x1002,
    INTEL_VENDOR_ID = 0x8086,
    NVIDIA_VENDOR_ID = 0x10de,
    /* From cl_amd_device_attribute_query. */
    AMD_WAVEFRONT_WIDTH = 0x4043,
    /* From cl_intel_required_subgroup_size. */
    INTEL_SUB_GROUP_SIZES = 0x4108,
    /* From cl_nv_device_attribute_query. */
    NVIDIA_CAPABILITY_MAJOR = 0x4000,
    NVIDIA_CAPABILITY_MINOR = 0x4001
};

enum { UNKNOWN_LANES = 16 };

/* Here and below, `error` is set by a query that fails, and otherwise left alone. */
static bool query(cl_device_id id, cl_device_info what, void *value, size_t size, cl_int *error)
{
    const cl_int code = ptl_cl.GetDeviceInfo(id, what, size, value, NULL);
    *error = code == CL_SUCCESS ? *error : code;
    return code == CL_SUCCESS;
}

static int nvidia_capability(cl_device_id id, cl_int *error)
{
    cl_uint major = 0;
    cl_uint minor = 0;
    const bool is_known = query(id, NVIDIA_CAPABILITY_MAJOR, &major, sizeof major, error) &&
                          query(id, NVIDIA_CAPABILITY_MINOR, &minor, sizeof minor, error);
    return is_known ? (int)(major * 10 + minor) : 0;
}

static int nvidia_driver(cl_device_id id, cl_int *error)
{
    char version[256] = "";
    if (!query(id, CL_DRIVER_VERSION, version, sizeof version - 1, error))
        return 0;
    const size_t digits = strspn(version, "0123456789");
    return digits >= 3 && digits <= 4 && version[digits] == '.' ? (int)strtol(version, NULL, 10)
                                                                : 0;
}

static int amd_instruction(cl_device_id id, const char *name, cl_int *error)
{
    /* Whole names, as a family's number says nothing: gfx1250's instructions are not gfx1200's. */
    static const struct {
        const char *chips[9];
        cl_uint wave;
        int instruction;
    } families[] = {
        {{"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
         32,
         PTL_CL_WMMA_GFX11},
        {{"gfx1200", "gfx1201"}, 32, PTL_CL_WMMA_GFX12},
        {{"gfx90a"}, 64, PTL_CL_MFMA_GFX90A},
        /* gfx950 keeps these instructions, and their lanes. */
        {{"gfx942", "gfx950"}, 64, PTL_CL_MFMA_GFX942},
    };
    cl_uint wave = 0;
    if (!query(id, AMD_WAVEFRONT_WIDTH, &wave, sizeof wave, error))
        return 0;
    /* Features may follow, as in gfx942:sramecc+:xnack-. */
    const size_t length = strcspn(name, ":");
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        for (const char *const *chip = families[i].chips; *chip; chip++) {
            if (strlen(*chip) == length && strncmp(*chip, name, length) == 0)
                return wave == families[i].wave ? families[i].instruction : 0;
        }
    }
    return 0;
}

static bool has_extension(cl_device_id id, const char *wanted, cl_int *error)
{
    size_t bytes = 0;
    const cl_int code = ptl_cl.GetDeviceInfo(id, CL_DEVICE_EXTENSIONS, 0, NULL, &bytes);
    char *names = code == CL_SUCCESS ? calloc(1, bytes + 1) : NULL;
    if (!names)
        *error = code == CL_SUCCESS ? CL_OUT_OF_HOST_MEMORY : code;
    bool found = false;
    if (names && query(id, CL_DEVICE_EXTENSIONS, names, bytes, error)) {
        char *rest = NULL;
        for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
            found |= strcmp(name, wanted) == 0;
    }
    free(names);
    return found;
}

/* The instruction works only in sub-groups of the device's least size. */
static int intel_instruction(cl_device_id id, cl_int *error)
{
    size_t sizes[16] = {0};
    if (!has_extension(id, "cl_intel_subgroup_matrix_multiply_accumulate", error) ||
        !query(id, INTEL_SUB_GROUP_SIZES, sizes, sizeof sizes, error))
        return 0;
    size_t least = sizes[0];
    for (size_t i = 1; i < sizeof sizes / sizeof *sizes && sizes[i] > 0; i++)
        least = sizes[i] < least ? sizes[i] : least;
    if (least == 8)
        return PTL_CL_DPAS_8;
    return least == 16 ? PTL_CL_DPAS_16 : 0;
}

/* ROCm counts RDNA's compute units, from gfx1010 on, in pairs. */
static int rocm_lanes(const char *name)
{
    return strncmp(name, "gfx1", strlen("gfx1")) == 0 ? 128 : 64;
}

/* Of a GPU under a driver that is not its vendor's. */
static int foreign_lanes(cl_uint vendor, const char *platform_name)
{
    /* Mesa counts groups of eight vector engines or more, and other drivers single ones. */
    if (vendor == INTEL_VENDOR_ID)
        return strstr(platform_name, "rusticl") ? 64 : 8;
    return vendor == AMD_VENDOR_ID || vendor == NVIDIA_VENDOR_ID ? 64 : UNKNOWN_LANES;
}

static int vector_lanes(cl_device_id id)
{
    cl_uint width = 0;
    cl_int ignored = CL_SUCCESS;
    const bool is_known =
        query(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, &width, sizeof width, &ignored);
    return is_known && width >= 1 && width <= 64 ? (int)width : 1;
}

/* Other drivers, such as Mesa's, run on these cards too, but compile neither inline PTX nor the
 * vendors' built-ins. So the platform must be the vendor's as well. */
cl_int ptl_cl_query_vendor(const char *platform_name, ptl_cl_hardware *hardware, int *lanes)
{
    portile_device_info *info = &hardware->info;
    cl_uint vendor = 0;
    cl_int error = CL_SUCCESS;
    if (info->kind != PORTILE_DEVICE_GPU) {
        *lanes = vector_lanes(hardware->id);
        return error;
    }
    if (!query(hardware->id, CL_DEVICE_VENDOR_ID, &vendor, sizeof vendor, &error)) {
        *lanes = UNKNOWN_LANES;
    } else if (vendor == NVIDIA_VENDOR_ID && strstr(platform_name, "NVIDIA")) {
        hardware->nvidia_capability = nvidia_capability(hardware->id, &error);
        hardware->nvidia_driver = nvidia_driver(hardware->id, &error);
        *lanes = ptl_cl_nvidia_lanes(hardware->nvidia_capability);
    } else if (vendor == AMD_VENDOR_ID &&
               strstr(platform_name, "AMD Accelerated Parallel Processing")) {
        hardware->instruction = amd_instruction(hardware->id, info->description, &error);
        *lanes = rocm_lanes(info->description);
    } else if (vendor == INTEL_VENDOR_ID && strstr(platform_name, "Intel(R) OpenCL") &&
               strstr(platform_name, "Graphics")) {
        hardware->instruction = intel_instruction(hardware->id, &error);
        hardware->intel_buffer_bytes = info->max_buffer_bytes;
        info->max_buffer_bytes = info->memory_bytes;
        /* It counts vector engines, which are as wide as the least sub-group. */
        *lanes = hardware->instruction == PTL_CL_DPAS_16 ? 16 : 8;
    } else {
        *lanes = foreign_lanes(vendor, platform_name);
    }
    return error;
}
