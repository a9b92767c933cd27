#include "rotary.h"

#include "arguments.h"
#include "cl/operations.h"
#include "cl/sources.h"

ptl_cl_spec ptl_cl_rotary_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                               const ptl_cl_row_traits *traits)
{
    return ptl_cl_complete_row_spec(hardware, limits, traits,
                                    (ptl_cl_spec){.root = traits->is_cpu_loop
                                                              ? &ptl_cl_rotary_cpu_loop_root
                                                              : &ptl_cl_rotary_rotary_root,
                                                  .kernels = {"rotary"},
                                                  .items = 128,
                                                  .wants_intel_registers = true});
}

static portile_status enqueue(ptl_cl_call *call, const ptl_rotary *problem)
{
    ptl_cl_rotary p = {.pairs = problem->pairs};
    ptl_cl_row_launch prepared;
    PTL_TRY(ptl_cl_prepare_rows(call->device, &problem->rows, problem->is_interleaved, p.pairs,
                                ptl_cl_rotary_spec, &p.rows, sizeof p, &prepared));
    p.rows.cols -= p.pairs;
    return ptl_cl_enqueue_places(call, &prepared);
}

portile_status ptl_cl_run_rotary(void *state, const ptl_rotary *problem,
                                 const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], "rotary");
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
