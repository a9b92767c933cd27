#include "cpu/runtime/device.h"

#include "cpu/runtime/host.h"
#include "src/core/fork.h"
#include "src/core/report.h"

#include <stdlib.h>

static void init_shared_state(ptl_cpu_device *device)
{
    ptl_mutex_init(&device->mutex);
    ptl_cpu_pool_init(&device->pool);
    device->workspace_bytes = 0;
}

/* A forked child has none of the pool's threads, and the mutex may belong to a thread that is gone.
 * The first of the child's threads to get here starts both afresh, while any others wait. */
static void renew_after_fork(ptl_cpu_device *device)
{
    const unsigned generation = ptl_fork_generation();
    while (atomic_load(&device->ready_generation) != generation) {
        if (atomic_exchange(&device->claimed_generation, generation) == generation) {
            ptl_thread_yield();
            continue;
        }
        init_shared_state(device);
        atomic_store(&device->ready_generation, generation);
    }
}

/* The pointer is cleared first, so that a fork at any moment leaves the child none to free twice.
 */
static void free_workspace(ptl_cpu_device *device)
{
    device->workspace_bytes = 0;
    ptl_free_aligned(atomic_exchange(&device->workspace, NULL));
}

ptl_cpu_device *ptl_cpu_device_create(int threads, int64_t workspace_limit)
{
    ptl_cpu_device *device = calloc(1, sizeof *device);
    if (!device)
        return NULL;
    const unsigned generation = ptl_fork_generation();
    device->caches = ptl_cpu_host_caches();
    device->own_threads = threads;
    device->workspace_limit = workspace_limit;
    atomic_init(&device->may_have_borrowed, false);
    atomic_init(&device->forced_splits, 0);
    atomic_init(&device->forces_matrix_unit, false);
    atomic_init(&device->forces_states, false);
    atomic_init(&device->claimed_generation, generation);
    atomic_init(&device->ready_generation, generation);
    atomic_init(&device->workspace, NULL);
    init_shared_state(device);
    return device;
}

void ptl_cpu_device_destroy(ptl_cpu_device *device)
{
    renew_after_fork(device);
    ptl_cpu_pool_destroy(&device->pool);
    ptl_mutex_destroy(&device->mutex);
    free_workspace(device);
    free(device);
}

void ptl_cpu_device_lock(ptl_cpu_device *device)
{
    renew_after_fork(device);
    ptl_mutex_lock(&device->mutex);
}

void ptl_cpu_device_unlock(ptl_cpu_device *device)
{
    ptl_mutex_unlock(&device->mutex);
}

int ptl_cpu_device_threads_locked(const ptl_cpu_device *device)
{
    const portile_thread_pool *lent = &device->pool.lent;
    const int threads = lent->count_threads ? lent->count_threads(lent->user) : device->own_threads;
    return (int)ptl_max(1, ptl_min(threads, PTL_CPU_MAX_THREADS));
}

int ptl_cpu_device_threads(ptl_cpu_device *device)
{
    if (!atomic_load(&device->may_have_borrowed))
        return device->own_threads;
    ptl_cpu_device_lock(device);
    const int threads = ptl_cpu_device_threads_locked(device);
    ptl_cpu_device_unlock(device);
    return threads;
}

void ptl_cpu_device_borrow_threads(ptl_cpu_device *device, const portile_thread_pool *lent)
{
    ptl_cpu_device_lock(device);
    device->pool.lent = *lent;
    atomic_store(&device->may_have_borrowed, lent->count_threads != NULL);
    ptl_cpu_device_unlock(device);
}

portile_status ptl_cpu_device_workspace(ptl_cpu_device *device, int64_t bytes, float **workspace)
{
    if (bytes > device->workspace_bytes) {
        free_workspace(device);
        float *grown = ptl_cpu_host_allocate(bytes);
        if (!grown)
            return ptl_fail(PORTILE_OUT_OF_MEMORY,
                            "there is no memory for %lld bytes of work space", (long long)bytes);
        atomic_store(&device->workspace, grown);
        device->workspace_bytes = bytes;
    }
    *workspace = atomic_load(&device->workspace);
    return PORTILE_OK;
}
