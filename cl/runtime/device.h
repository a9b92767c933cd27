/* An open OpenCL device. */
#ifndef PTL_CL_DEVICE_H
#define PTL_CL_DEVICE_H

#include "hardware.h"
#include "src/core/backend.h"
#include "src/core/report.h"
#include "src/core/system.h"
#include "units.h"

#include <stdatomic.h>

typedef struct ptl_cl_program ptl_cl_program;
typedef struct ptl_cl_maps ptl_cl_maps;

/* The device's entries in the tuning file, sorted. */
typedef struct ptl_cl_tuning {
    struct ptl_cl_tuned *entries;
    size_t count;
} ptl_cl_tuning;

/* See backlog.h. */
typedef struct ptl_cl_backlog {
    /* The caller has the queue, and may put anything in it. */
    atomic_bool is_shared;
    /* A call has a wait list that wasn't complete, and `gate`, if not NULL, follows that call. */
    atomic_bool is_gated;
    cl_event gate;
    cl_event markers[2]; /* the older first */
    /* The batch that has no marker yet. Times are estimates. */
    double seconds, unflushed_seconds;
    int launches;
    _Atomic int64_t allocated_bytes;
} ptl_cl_backlog;

/* Whether waiting could deadlock, as the queue may depend on what the caller has yet to do. */
static inline bool ptl_cl_may_be_held_up(const ptl_cl_backlog *backlog)
{
    return atomic_load(&backlog->is_shared) || atomic_load(&backlog->is_gated);
}

typedef struct ptl_cl_device {
    ptl_cl_hardware hardware;
    cl_context context;
    cl_command_queue queue;
    int64_t unit_local_bytes[PTL_CL_UNITS]; /* 0 for a unit that is not used */
    int64_t workspace_limit;
    bool owns_queue;
    atomic_bool is_lost;

    /* Guards all below that isn't atomic, and the kernels' arguments, which OpenCL does not. */
    ptl_mutex lock;
    ptl_cl_backlog backlog;
    ptl_cl_program *programs;
    int64_t programs_made;
    ptl_memory workspace;
    ptl_memory verdicts;            /* a ptl_cl_verdicts, made when a GEMM first needs it */
    ptl_cl_maps *maps;              /* NULL until a kernel needs one */
    struct ptl_cl_kept_plan *plans; /* NULL until the first GEMM */
    ptl_cl_tuning tuning;
    ptl_forced forced;
    bool has_rejects; /* among the programs */
    bool is_on_trial; /* during a self-test */
} ptl_cl_device;

static inline bool ptl_cl_uses_cpu_configuration(const ptl_cl_device *device)
{
    return ptl_cl_wants_cpu_kernels(&device->hardware) && !device->forced.gpu_configuration;
}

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
