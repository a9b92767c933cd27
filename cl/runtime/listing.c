#include "listing.h"

#include "nvidia.h"
#include "src/core/problem.h"
#include "src/core/report.h"
#include "src/core/system.h"
#include "vendors.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, NAME_SIZE = 1024 };

static ptl_cl_hardware listed[MAX_DEVICES];
static atomic_int listed_count;   /* it only grows, and an entry that it counts is final */
static atomic_bool was_cut_short; /* by a shortage, so that another try may find more */
static char omissions[256];       /* of the first try */
static bool is_first_try = true;

static const ptl_cl_hardware *find_listed(cl_device_id id)
{
    for (int index = 0; index < listed_count; index++) {
        if (listed[index].id == id)
            return &listed[index];
    }
    return NULL;
}

/* Keeps the first error, so that a run of queries needs one check. */
static void query(cl_device_id id, cl_device_info what, void *value, size_t size, cl_int *error)
{
    if (*error == CL_SUCCESS)
        *error = ptl_cl.GetDeviceInfo(id, what, size, value, NULL);
}

#define QUERY(what, variable) query(id, what, (void *)&(variable), sizeof(variable), &error)

static portile_status query_names(cl_device_id id, char platform_name[NAME_SIZE],
                                  ptl_cl_hardware *hardware)
{
    cl_int error = CL_SUCCESS;
    char name[NAME_SIZE] = "";
    char driver[NAME_SIZE] = "";
    char platform_version[NAME_SIZE] = "";
    query(id, CL_DEVICE_PLATFORM, (void *)&hardware->platform, sizeof(cl_platform_id), &error);
    QUERY(CL_DEVICE_NAME, name);
    QUERY(CL_DRIVER_VERSION, driver);
    if (error == CL_SUCCESS)
        error = ptl_cl.GetPlatformInfo(hardware->platform, CL_PLATFORM_NAME, NAME_SIZE,
                                       platform_name, NULL);
    if (error == CL_SUCCESS)
        error = ptl_cl.GetPlatformInfo(hardware->platform, CL_PLATFORM_VERSION,
                                       sizeof platform_version, platform_version, NULL);
    if (error != CL_SUCCESS)
        return ptl_cl_fail(error, "asking for a device's name");

    portile_device_info *info = &hardware->info;
    (void)snprintf(info->description, sizeof info->description, "%.255s", name);
    (void)snprintf(info->driver, sizeof info->driver, "%.48s %.48s (%.150s)", platform_name, driver,
                   platform_version);
    /* A sub-device is in no list. */
    const ptl_cl_hardware *known = find_listed(id);
    (void)snprintf(info->name, sizeof info->name, "%s", known ? known->info.name : "opencl");
    return PORTILE_OK;
}

/* Some drivers give 0 or 1 for a clock that they don't know. */
static double hertz_of(cl_uint megahertz)
{
    return (megahertz < 100 ? 400 : megahertz) * 1e6;
}

/* Memory of its own counts most, then a matrix unit, and then the rate. */
static double merit_of(const ptl_cl_hardware *hardware, bool has_own_memory)
{
    const bool has_matrix_unit = hardware->instruction || ptl_cl_has_mma(hardware);
    const double teraflops = 2 * hardware->fma_rate / 1e12;
    return 2 * has_own_memory + has_matrix_unit + teraflops / (teraflops + 1);
}

static portile_status query_all(cl_device_id id, ptl_cl_hardware *hardware)
{
    *hardware = (ptl_cl_hardware){.id = id, .info = PORTILE_DEVICE_INFO_INIT};
    char platform_name[NAME_SIZE] = "";
    PTL_TRY(query_names(id, platform_name, hardware));

    cl_int error = CL_SUCCESS;
    cl_device_type type = 0;
    cl_uint units = 0;
    cl_uint megahertz = 0;
    cl_ulong memory = 0;
    cl_ulong largest = 0;
    cl_ulong local = 0;
    cl_bool shares_host_memory = CL_FALSE;
    cl_device_fp_config floats = 0;
    size_t group = 0;
    size_t dimensions[16] = {0};
    QUERY(CL_DEVICE_TYPE, type);
    QUERY(CL_DEVICE_MAX_COMPUTE_UNITS, units);
    QUERY(CL_DEVICE_MAX_CLOCK_FREQUENCY, megahertz);
    QUERY(CL_DEVICE_GLOBAL_MEM_SIZE, memory);
    QUERY(CL_DEVICE_MAX_MEM_ALLOC_SIZE, largest);
    QUERY(CL_DEVICE_LOCAL_MEM_SIZE, local);
    QUERY(CL_DEVICE_HOST_UNIFIED_MEMORY, shares_host_memory);
    QUERY(CL_DEVICE_SINGLE_FP_CONFIG, floats);
    QUERY(CL_DEVICE_MAX_WORK_GROUP_SIZE, group);
    QUERY(CL_DEVICE_MAX_WORK_ITEM_SIZES, dimensions);
    if (error != CL_SUCCESS)
        return ptl_cl_fail(error, "asking for a device's limits");

    portile_device_info *info = &hardware->info;
    /* A simulator may claim to be every kind at once. */
    if (type & CL_DEVICE_TYPE_CPU)
        info->kind = PORTILE_DEVICE_CPU;
    else
        info->kind = type & CL_DEVICE_TYPE_GPU ? PORTILE_DEVICE_GPU : PORTILE_DEVICE_OTHER;
    hardware->is_llvmpipe = strncmp(info->description, "llvmpipe", strlen("llvmpipe")) == 0;
    hardware->is_software_gpu =
        hardware->is_llvmpipe || (info->kind == PORTILE_DEVICE_CPU && type & CL_DEVICE_TYPE_GPU);
    info->compute_units = ptl_max(units, 1);
    info->memory_bytes = (int64_t)memory;
    info->max_buffer_bytes = (int64_t)largest;
    hardware->keeps_subnormals = floats & CL_FP_DENORM;
    hardware->local_bytes = (int64_t)local;
    hardware->max_items = (int)ptl_min(ptl_min((int64_t)group, (int64_t)dimensions[0]), INT16_MAX);
    int lanes = 0;
    error = ptl_cl_query_vendor(platform_name, hardware, &lanes);
    hardware->lanes = lanes;
    hardware->fma_rate = (double)info->compute_units * lanes * hertz_of(megahertz);
    hardware->merit = merit_of(hardware, !shares_host_memory);
    if (error != CL_SUCCESS && ptl_cl_status_of(error) != PORTILE_DRIVER_ERROR)
        return ptl_cl_fail(error, "asking for a device's matrix units");
    if (error != CL_SUCCESS)
        ptl_log(PORTILE_LOG_WARNING,
                "%s gets no matrix unit, as its driver doesn't say which it has (OpenCL error %d)",
                info->description, error);
    ptl_cl_warn_of_old_driver(hardware);
    return PORTILE_OK;
}

/* Takes the reason from the last error. Returns whether it is likely to last. */
static bool omit(portile_status status)
{
    if (is_first_try) {
        const size_t used = strlen(omissions);
        (void)snprintf(omissions + used, sizeof omissions - used, "; %s", ptl_error_sentence());
        ptl_log(PORTILE_LOG_WARNING, "%s", ptl_error_sentence());
    }
    return status != PORTILE_OUT_OF_MEMORY;
}

/* Here and below, false means that a shortage has left something out. */
static bool list_platform(cl_platform_id platform)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    const cl_int error =
        ptl_cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count);
    if (error != CL_SUCCESS || count == 0) {
        char name[256] = "";
        (void)ptl_cl.GetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
        return omit(ptl_fail(
            ptl_cl_status_of(error), "the OpenCL platform \"%s\" shows no device (error %d)%s",
            name, error,
            strstr(name, "Portable") ? "; PoCL needs a POCL_CACHE_DIR that it can write" : ""));
    }
    bool is_final = true;
    for (int i = 0; i < ptl_min(count, MAX_DEVICES) && listed_count < MAX_DEVICES; i++) {
        if (find_listed(ids[i]))
            continue;
        ptl_cl_hardware *next = &listed[listed_count];
        const portile_status status = query_all(ids[i], next);
        if (status != PORTILE_OK) {
            is_final &=
                omit(ptl_fail(status, "an OpenCL device is left out: %s", ptl_error_sentence()));
            continue;
        }
        (void)snprintf(next->info.name, sizeof next->info.name, "opencl:%d", (int)listed_count);
        listed_count++;
    }
    return is_final;
}

static bool list_all(void)
{
    const portile_status status = ptl_cl_load();
    if (status != PORTILE_OK)
        return omit(status);
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    const cl_int error = ptl_cl.GetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    if (error != CL_SUCCESS || count == 0)
        return omit(ptl_fail(
            ptl_cl_status_of(error),
            "the OpenCL loader finds no driver (error %d): none is registered in "
            "%s, or none loads",
            error,
            PTL_BY_SYSTEM("/etc/OpenCL/vendors or $OCL_ICD_VENDORS", "the system", "the system")));
    bool is_final = true;
    for (int i = 0; i < ptl_min(count, MAX_PLATFORMS); i++)
        is_final &= list_platform(platforms[i]);
    return is_final;
}

static void try_first(void)
{
    was_cut_short = !list_all();
    is_first_try = false;
}

int ptl_cl_hardware_count(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    static ptl_mutex lock = PTL_MUTEX_INIT;
    ptl_run_once(&once, try_first);
    if (was_cut_short && !ptl_cl_is_forked()) {
        ptl_mutex_lock(&lock);
        was_cut_short = !list_all();
        ptl_mutex_unlock(&lock);
    }
    return listed_count;
}

const char *ptl_cl_hardware_omissions(void)
{
    return omissions;
}

const ptl_cl_hardware *ptl_cl_hardware_at(int index)
{
    return &listed[index];
}

portile_status ptl_cl_query_hardware(cl_device_id id, ptl_cl_hardware *hardware)
{
    (void)ptl_cl_hardware_count();
    return query_all(id, hardware);
}
