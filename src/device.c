/* The device handle. */
#include "handles.h"
#include "hooks.h"
#include "src/check/options.h"

#include <stdlib.h>

portile_status ptl_device_new(const ptl_backend *backend, ptl_device_opener open, void *source,
                              const portile_device_options *options, portile_device **device)
{
    ptl_settings settings;
    PTL_TRY(ptl_resolve_settings(backend, options, &settings));
    portile_device *made = calloc(1, sizeof *made);
    if (!made)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a device");
    const portile_status status = open(source, &settings, &made->info, &made->state);
    if (status != PORTILE_OK) {
        free(made);
        return status;
    }
    atomic_init(&made->references, 1);
    made->backend = backend;
    made->workspace_bytes = settings.workspace_bytes;
    made->pool = ptl_pool_for(&made->info);
    *device = made;
    return PORTILE_OK;
}

portile_status portile_device_get_info(const portile_device *device, portile_device_info *info)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    PTL_REQUIRE(info);
    return ptl_write_info(&device->info, info);
}

portile_status portile_device_wait(portile_device *device)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    return device->backend->wait(device->state);
}

portile_status portile_device_set_thread_pool(portile_device *device,
                                              const portile_thread_pool *pool)
{
    ptl_enter(__func__);
    PTL_REQUIRE(device);
    portile_thread_pool copy = PORTILE_THREAD_POOL_INIT;
    if (pool) {
        PTL_TRY(ptl_read_sized("pool", pool, pool->size, &copy, sizeof copy, sizeof copy));
        PTL_REQUIRE(pool->count_threads);
        PTL_REQUIRE(pool->parallel_for);
    }
    if (!device->backend->set_thread_pool)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "%s runs on its driver's threads; only cpu takes a thread pool",
                        device->info.name);
    device->backend->set_thread_pool(device->state, &copy);
    return PORTILE_OK;
}

portile_device *portile_device_retain(portile_device *device)
{
    if (device)
        atomic_fetch_add(&device->references, 1);
    return device;
}

void portile_device_release(portile_device *device)
{
    if (!device || !ptl_drop_reference(&device->references))
        return;
    (void)ptl_pool_empty(&device->pool);
    device->backend->close(device->state);
    free(device);
}

int ptl_list_tiles(portile_device *device, ptl_tile tiles[PTL_MAX_TILES])
{
    return device->backend->list_tiles(device->state, tiles, PTL_MAX_TILES);
}

void ptl_force(portile_device *device, const ptl_forced *forced)
{
    device->backend->force(device->state, forced);
}

void ptl_limit_pool(portile_device *device, int64_t bytes)
{
    device->pool.limit = bytes;
}
