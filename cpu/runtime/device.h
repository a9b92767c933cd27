/* An open CPU device: its unit, and the threads and work space that its callers share. */
#ifndef PTL_CPU_DEVICE_H
#define PTL_CPU_DEVICE_H

#include "cpu/runtime/host.h"
#include "cpu/runtime/pool.h"
#include "cpu/units/unit.h"

typedef struct ptl_cpu_device {
    ptl_cpu_unit unit;
    ptl_cpu_caches caches;
    int own_threads;
    atomic_bool may_have_borrowed; /* if not, counting threads needs no lock */
    int64_t workspace_limit;
    /* From ptl_force(), for any operation that can split its sums or use a matrix unit. */
    atomic_int forced_splits;
    atomic_bool forces_matrix_unit;
    atomic_bool forces_states; /* Taylor attention sums more keys than a chunk, even if few */

    /* The fork generations that last began, and last finished, renewing the mutex and the pool. */
    atomic_uint claimed_generation, ready_generation;
    ptl_mutex mutex; /* guards what follows */
    _Atomic(float *) workspace;
    int64_t workspace_bytes;
    ptl_cpu_pool pool;
} ptl_cpu_device;

/* NULL if there is no memory. The caller fills in the unit. */
ptl_cpu_device *ptl_cpu_device_create(int threads, int64_t workspace_limit);
void ptl_cpu_device_destroy(ptl_cpu_device *device);

/* How many threads an operation may plan for: outside the lock, and under it. */
int ptl_cpu_device_threads(ptl_cpu_device *device);
int ptl_cpu_device_threads_locked(const ptl_cpu_device *device);

void ptl_cpu_device_borrow_threads(ptl_cpu_device *device, const portile_thread_pool *lent);

/* Gives the calling thread the pool and the work space. */
void ptl_cpu_device_lock(ptl_cpu_device *device);
void ptl_cpu_device_unlock(ptl_cpu_device *device);

/* Under the lock: at least `bytes` of work space, with undefined contents. It only ever grows. */
portile_status ptl_cpu_device_workspace(ptl_cpu_device *device, int64_t bytes, float **workspace);

#endif
