/* From a GEMM to its plan and programs. */
#include "gemm.h"

#include "cl/runtime/llvmpipe.h"
#include "launch.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct choice {
    const ptl_cl_device *device;
    const ptl_gemm *given;
    ptl_cl_problem problem;
    ptl_cl_plan plan;
} choice;

/* The planner passes over rejected tiles by itself, so it needs no limits. */
static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *specs)
{
    (void)limits;
    choice *chosen = context;
    ptl_cl_describe(chosen->given, &chosen->problem);
    ptl_cl_dry_run *dry_run = chosen->device->forced.dry_run;
    if (dry_run)
        dry_run->products = ptl_cl_classify(&chosen->problem);
    PTL_TRY(ptl_cl_make_plan(chosen->device, &chosen->problem, &chosen->plan));
    if (chosen->plan.config.unit)
        ptl_cl_gemm_specs(&chosen->device->hardware, &chosen->plan.config, &chosen->problem.arguments, specs);
    return PORTILE_OK;
}

static void note_kernel(const ptl_cl_plan *plan, ptl_cl_program *program)
{
    const ptl_cl_gemm_unit *unit = plan->config.unit;
    const ptl_tile *tile = &plan->config.tile;
    if (!*program->label)
        (void)snprintf(program->label, sizeof program->label, "%dx%dx%d%s", tile->m, tile->n,
                       tile->k, unit >= &ptl_cl_gemm_units[PTL_CL_UNITS] ? " in parts" : "");
    const char *copied = plan->repack_bytes > 0 || plan->panels > 0 ? " packed" : "";
    const char *detail = program->label;
    char longer[sizeof program->label + 32];
    if (plan->slices > 1 || *copied || plan->is_tuned) {
        const int used = snprintf(longer, sizeof longer, "%s%s%s", detail,
                                  plan->is_tuned ? " tuned" : "", copied);
        if (plan->slices > 1)
            (void)snprintf(longer + used, sizeof longer - (size_t)used, " split-k %d",
                           plan->slices);
        detail = longer;
    }
    ptl_note_kernel(ptl_cl_unit_names[unit->device_unit], detail);
}

static portile_status run_dry(ptl_cl_device *device, choice *chosen, ptl_cl_dry_run *dry_run)
{
    ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS];
    ptl_cl_program *programs[PTL_CL_GEMM_PROGRAMS];
    PTL_TRY(dry_run->compiles ? ptl_cl_choose_programs(device, choose, chosen, PTL_CL_GEMM_PROGRAMS, programs)
                              : choose(chosen, NULL, specs));
    if (!chosen->plan.config.unit)
        return ptl_fail(PORTILE_DRIVER_ERROR, "the device can run no kernel for this product");
    dry_run->plan = chosen->plan;
    dry_run->cycles = ptl_cl_estimate_cycles(&chosen->problem.gemm, &chosen->plan,
                                             (double)device->hardware.info.compute_units);
    return PORTILE_OK;
}

static portile_status run(ptl_cl_call *call, const ptl_gemm *given)
{
    ptl_cl_device *device = call->device;
    if (device->hardware.is_llvmpipe && given->k > PTL_CL_LLVMPIPE_TERMS)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so a sum may have %d terms, not %" PRId64
                        "; use another device",
                        PTL_CL_LLVMPIPE_TERMS, given->k);
    choice chosen = {.device = device, .given = given};
    if (device->forced.dry_run)
        return run_dry(device, &chosen, device->forced.dry_run);
    ptl_cl_program *programs[PTL_CL_GEMM_PROGRAMS];
    PTL_TRY(ptl_cl_choose_programs(device, choose, &chosen, PTL_CL_GEMM_PROGRAMS, programs));
    note_kernel(&chosen.plan, programs[0]);
    return ptl_cl_launch_gemm(call, &chosen.plan, programs, &chosen.problem);
}

portile_status ptl_cl_run_gemm(void *state, const ptl_gemm *problem,
                               const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
