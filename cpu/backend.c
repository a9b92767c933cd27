#include "cpu/backend.h"

#include "cpu/operations.h"
#include "cpu/runtime/host.h"
#include "cpu/units/list.h"
#include "src/core/report.h"
#include "src/core/system.h"

#include <stdio.h>
#include <string.h>

static int count_devices(void)
{
    return 1;
}

static void fill_info(portile_device_info *info, int threads)
{
    info->kind = PORTILE_DEVICE_CPU;
    info->compute_units = threads;
    info->memory_bytes = ptl_memory_bytes();
    info->max_buffer_bytes = info->memory_bytes;
    (void)snprintf(info->name, sizeof info->name, "cpu");
    ptl_cpu_host_brand(info->description, sizeof info->description);
    info->driver[0] = '\0';
}

static portile_status describe(int index, portile_device_info *info, double *merit)
{
    (void)index;
    fill_info(info, ptl_cpu_host_threads());
    *merit = 0;
    return PORTILE_OK;
}

static portile_status open_device(int index, const ptl_settings *settings,
                                  portile_device_info *info, void **handle)
{
    (void)index;
    const int wanted = settings->threads > 0 ? settings->threads : ptl_cpu_host_threads();
    const int threads = (int)ptl_min(wanted, PTL_CPU_MAX_THREADS);
    ptl_cpu_device *device = ptl_cpu_device_create(threads, settings->workspace_bytes);
    if (!device)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "there is no memory to open the cpu device");
    ptl_cpu_choose_unit(settings->unit_cap, &device->unit, info->units, sizeof info->units);
    fill_info(info, threads);
    *handle = device;
    return PORTILE_OK;
}

static void close_device(void *device)
{
    ptl_cpu_device_destroy(device);
}

static portile_status wait_for_device(void *device)
{
    (void)device;
    return PORTILE_OK;
}

static void set_thread_pool(void *device, const portile_thread_pool *pool)
{
    ptl_cpu_device_borrow_threads(device, pool);
}

static portile_status allocate(void *device, int64_t bytes, ptl_memory *memory)
{
    (void)device;
    void *data = ptl_cpu_host_allocate(bytes);
    if (!data)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "there is no memory for a buffer of %lld bytes",
                        (long long)bytes);
    *memory = (ptl_memory){
        .handle = data,
        .bytes = bytes,
        .origin = (uintptr_t)data,
        .readable = true,
        .writable = true,
    };
    return PORTILE_OK;
}

static void release(ptl_memory *memory)
{
    ptl_free_aligned(memory->handle);
}

/* Here and in read_bytes, `data` may lie in a wrapped buffer, hence memmove. */
static portile_status write_bytes(void *device, const ptl_memory *memory, int64_t byte_offset,
                                  const void *data, int64_t bytes)
{
    (void)device;
    if (bytes > 0)
        memmove((char *)memory->handle + byte_offset, data, (size_t)bytes);
    return PORTILE_OK;
}

static portile_status read_bytes(void *device, const ptl_memory *memory, int64_t byte_offset,
                                 void *data, int64_t bytes)
{
    (void)device;
    if (bytes > 0)
        memmove(data, (const char *)memory->handle + byte_offset, (size_t)bytes);
    return PORTILE_OK;
}

static void force(void *handle, const ptl_forced *forced)
{
    ptl_cpu_device *device = handle;
    atomic_store(&device->forced_splits, forced->splits);
    atomic_store(&device->forces_states, forced->tiles_per_launch != 0);
    const char *unit = forced->tile.unit;
    atomic_store(&device->forces_matrix_unit, unit && strcmp(unit, device->unit.tile.unit) != 0);
}

#define ENTRY(name) .name = ptl_cpu_##name,

const ptl_backend ptl_cpu_backend = {.unit_names = ptl_cpu_unit_names,
                                     .count = count_devices,
                                     .describe = describe,
                                     .open = open_device,
                                     .close = close_device,
                                     .wait = wait_for_device,
                                     .set_thread_pool = set_thread_pool,
                                     .allocate = allocate,
                                     .release = release,
                                     .write = write_bytes,
                                     .read = read_bytes,
                                     .is_host = true,
                                     .list_tiles = ptl_cpu_list_tiles,
                                     .force = force,
                                     PTL_FOR_EACH_ENTRY(ENTRY)};
