/* An open device to run workloads on. */
#ifndef BENCH_TARGET_H
#define BENCH_TARGET_H

#include <portile/portile.h>

#include <stdbool.h>

typedef struct target {
    portile_device *device;
    portile_device_info info;
} target;

/* On failure, portile_last_error() says why. */
bool target_open(const char *name, target *opened);
/* The same, but it keeps only the description, and closes the device again. */
bool target_describe(const char *name, portile_device_info *info);

/* "cpu" itself, as opposed to any OpenCL device. */
bool target_is_host(const target *where);
bool target_is_opencl(const target *where);
/* The library's own record of an OpenCL device. */
struct ptl_cl_device *target_cl_device(const target *where);
/* "cpu", or an OpenCL device that runs on the CPU. */
bool target_runs_on_cpu(const target *where);
/* The memory that operands may take. */
double target_usable_bytes(const target *where);
/* The entries that it took from a tuning file. */
size_t target_count_tuned(const target *where);
/* "cpu", "gpu" or "other". */
const char *target_kind_name(const portile_device_info *info);

/* clGetDeviceInfo for a value of exactly `size` bytes. False on "cpu". */
bool target_query(const target *where, unsigned parameter, void *value, size_t size);

#endif
