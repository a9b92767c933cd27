/* What the mock says of itself. */
#include "mock.h"

#include <string.h>

enum {
    NO_ICD = -1001,
    CAPABILITY_MAJOR = 0x4000,
    CAPABILITY_MINOR = 0x4001,
    SUB_GROUP_SIZES = 0x4108
};

static int platform, device;

static cl_platform_id mock_platform(void)
{
    return (cl_platform_id)&platform;
}

cl_device_id mock_device(void)
{
    return (cl_device_id)&device;
}

cl_int mock_answer(const void *value, size_t bytes, size_t room, void *to, size_t *written)
{
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    if (written)
        *written = bytes;
    return CL_SUCCESS;
}

cl_int GetPlatformIDs(cl_uint room, cl_platform_id *to, cl_uint *count)
{
    *count = mock.has != NO_PLATFORM;
    if (room > 0)
        *to = mock_platform();
    return *count ? CL_SUCCESS : NO_ICD;
}

cl_int GetDeviceIDs(cl_platform_id of, cl_device_type type, cl_uint room, cl_device_id *to,
                    cl_uint *count)
{
    *count = of == mock_platform() && type & CL_DEVICE_TYPE_GPU && mock.has != NO_DEVICE;
    if (room > 0)
        *to = mock_device();
    return *count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int GetPlatformInfo(cl_platform_id of, cl_uint what, size_t room, void *to, size_t *written)
{
    if (of != mock_platform())
        return CL_INVALID_PLATFORM;
    const char *name = mock.is_intel ? "Mock of Intel(R) OpenCL Graphics" : "Mock of NVIDIA";
    return MOCK_ANSWER_TEXT(what == CL_PLATFORM_NAME ? name : "OpenCL 1.2");
}

cl_int GetDeviceInfo(cl_device_id id, cl_uint what, size_t room, void *to, size_t *written)
{
    if (id != mock_device() || mock.has == ANSWERS_NO_QUERY)
        return CL_INVALID_DEVICE;
    switch (what) {
    case CL_DEVICE_PLATFORM:
        return MOCK_ANSWER(cl_platform_id, mock_platform());
    case CL_DEVICE_NAME:
        return MOCK_ANSWER_TEXT(MOCK);
    case CL_DRIVER_VERSION:
        return MOCK_ANSWER_TEXT(mock.driver ? mock.driver : "580.65.06");
    case CL_DEVICE_TYPE:
        return MOCK_ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_VENDOR_ID:
        return MOCK_ANSWER(cl_uint, mock.is_intel ? 0x8086 : 0x10de);
    case CL_DEVICE_EXTENSIONS:
        return MOCK_ANSWER_TEXT(mock.is_small ? ""
                                              : "cl_intel_subgroup_matrix_multiply_accumulate");
    case SUB_GROUP_SIZES:
        return MOCK_ANSWER(size_t, 8);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return MOCK_ANSWER(cl_uint, mock.is_small ? 96 : 132);
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
        return MOCK_ANSWER(cl_uint, mock.is_small ? 1300 : 1980);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
        return MOCK_ANSWER(cl_ulong, 1 << 30);
    case CL_DEVICE_LOCAL_MEM_SIZE:
        return MOCK_ANSWER(cl_ulong, 48 << 10);
    case CL_DEVICE_SINGLE_FP_CONFIG:
        return MOCK_ANSWER(cl_device_fp_config, CL_FP_DENORM);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
        return MOCK_ANSWER(size_t, 1024);
    case CAPABILITY_MAJOR:
        return MOCK_ANSWER(cl_uint, 9);
    case CAPABILITY_MINOR:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return MOCK_ANSWER(cl_uint, 0);
    default:
        return CL_INVALID_VALUE;
    }
}
