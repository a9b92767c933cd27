#ifndef PTL_CL_TAYLOR_TAYLOR_H
#define PTL_CL_TAYLOR_TAYLOR_H

#include "cl/runtime/call.h"
#include "cl/runtime/spec.h"

/* All that its kernels are compiled for. */
typedef struct ptl_cl_taylor_traits {
    portile_dtype dtype;
    int width;
    bool is_aligned; /* every row is made of aligned quads */
    bool is_causal;
    bool uses_mma; /* see mma.cl */
} ptl_cl_taylor_traits;

/* The keys and the queries have a program each. */
ptl_cl_spec ptl_cl_taylor_spec(const ptl_cl_hardware *hardware, int max_items,
                               const ptl_cl_taylor_traits *traits, bool for_queries);

portile_status ptl_cl_run_taylor(void *state, const ptl_taylor *problem,
                                 const portile_cl_events *events);

#endif
