/* An open OpenCL device. */
#ifndef PTL_CL_DEVICE_H
#define PTL_CL_DEVICE_H

#include "backlog.h"
#include "cl/gemm/tuning/class.h"
#include "cl/gemm/units.h"
#include "src/core/backend.h"
#include "src/core/report.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct ptl_cl_variant ptl_cl_variant;
typedef struct ptl_cl_routine ptl_cl_routine;

/* What a slot's three tensor maps were written for. */
typedef struct ptl_cl_map_key {
    const ptl_cl_variant *variant;
    int64_t m, n, k, line_strides[3];
} ptl_cl_map_key;

#define PTL_CL_MAP_SLOTS 128

typedef struct ptl_cl_maps {
    cl_mem buffer;
    ptl_cl_map_key keys[PTL_CL_MAP_SLOTS];
    int latest; /* the slot written last */
} ptl_cl_maps;

typedef struct ptl_cl_tuning {
    ptl_cl_tuned *entries; /* sorted by class */
    size_t count;
} ptl_cl_tuning;

typedef struct ptl_cl_device {
    ptl_cl_hardware hardware;
    cl_context context;
    cl_command_queue queue;
    bool owns_queue;
    ptl_cl_backlog backlog;
    atomic_bool is_lost;
    int64_t unit_local_bytes[PTL_CL_UNITS]; /* 0 for a unit that is not used */
    int64_t workspace_limit;

    /* Guards all below, and the kernels' arguments, which OpenCL does not. */
    pthread_mutex_t lock;
    cl_program base_program;
    cl_kernel elementwise, add_slices;
    int base_items; /* the work-group size of those two on a GPU */
    ptl_cl_variant *variants;
    ptl_cl_routine *routines;
    bool has_rejects; /* some variant has no kernel */
    ptl_memory workspace;
    ptl_cl_maps maps;
    ptl_cl_tuning tuning;
    ptl_forced forced;
    bool is_on_trial; /* during a self-test */
} ptl_cl_device;

portile_status ptl_cl_open(int index, const ptl_settings *settings, portile_device_info *info,
                           void **state);
void ptl_cl_close(void *state);

static inline bool ptl_cl_uses_cpu_configuration(const ptl_cl_device *device)
{
    return ptl_cl_wants_cpu_kernels(&device->hardware) && !device->forced.gpu_configuration;
}

/* ---- health.c ---- */

/* Fails in a forked child and after the device was lost. */
portile_status ptl_cl_require_usable(const void *state);

/* Turns a driver's code into a status, remembering a loss. */
portile_status ptl_cl_check(ptl_cl_device *device, cl_int code, const char *action);

/* After a request that failed with `code`: if memory was short, frees what Portile can do without,
 * and returns whether the request is worth repeating. */
bool ptl_cl_make_room(ptl_cl_device *device, cl_int code);

/* As ptl_cl_check(), for a call that has waited for queued work, and so may wait for a probe. */
portile_status ptl_cl_check_wait(ptl_cl_device *device, cl_int code, const char *action);

/* Waits for work that mustn't outlive a failed call, and passes `failure` on. A device that can't
 * be waited for is lost. */
portile_status ptl_cl_drain(ptl_cl_device *device, portile_status failure);

#endif
