/* A sweep sums one side's tokens into states, and gives the other side's their results. */
#ifndef PTL_CL_TAYLOR_SWEEP_H
#define PTL_CL_TAYLOR_SWEEP_H

#include "arguments.h"
#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "config.h"

enum { PTL_CL_TAYLOR_ROLES = PTL_CL_SUM_QUERIES + 1 };

/* By role. A call has only those that it needs. */
typedef struct ptl_cl_taylor_programs {
    int unit, parts;
    ptl_cl_program *programs[PTL_CL_TAYLOR_ROLES];
    ptl_cl_taylor_config configs[PTL_CL_TAYLOR_ROLES];
    ptl_cl_program *scan;
    int scan_items;
} ptl_cl_taylor_programs;

/* The queries or the keys. */
typedef struct ptl_cl_side {
    const ptl_matrix *factors, *values, *mask; /* one that is absent has no memory */
    int64_t count, sharers;
    float scale;
    int weighing;
} ptl_cl_side;

typedef struct ptl_cl_sweep {
    const ptl_cl_taylor_programs *with;
    const ptl_batch *batch;
    ptl_cl_side rows, terms;
    const ptl_matrix *state; /* if p.incoming */
    /* Where each role that runs stores its rows. */
    const ptl_matrix *results[PTL_CL_TAYLOR_ROLES];
    ptl_cl_taylor p;
    int64_t round_slots;
} ptl_cl_sweep;

/* The bytes of work space without which a sweep of this many columns can't run. */
int64_t ptl_cl_least_sweep_bytes(const ptl_cl_sweep *sweep, int64_t cols);

/* Cuts the terms into segments, and returns how many matrices of keys a round can take. Each needs
 * `spare_bytes` of the work space besides. The least sweep must fit. */
int64_t ptl_cl_plan_sweep(const ptl_cl_device *device, ptl_cl_sweep *sweep, int64_t spare_bytes);

/* For p.matrices from p.first_matrix on. The work space must be there. */
portile_status ptl_cl_launch_sweep(ptl_cl_call *call, ptl_cl_sweep *sweep);

#endif
