/* From a GEMM to its plan and programs. */
#include "gemm.h"

#include "cl/gemm/pairs/self_test.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "launch.h"
#include "plan_cache.h"
#include "scaling.h"
#include "vector.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct choice {
    ptl_cl_device *device;
    const ptl_gemm *given;
    int gate;
    bool is_rough;
    ptl_cl_problem problem;
    ptl_cl_plan plan;
    ptl_cl_program *programs[PTL_CL_GEMM_PROGRAMS];
} choice;

/* The planner passes over rejected tiles by itself, so it needs no limits. */
static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *specs)
{
    (void)limits;
    choice *chosen = context;
    ptl_cl_describe(chosen->given, &chosen->problem);
    chosen->problem.gate = chosen->gate;
    chosen->problem.is_rough = chosen->is_rough;
    ptl_cl_dry_run *dry_run = chosen->device->forced.dry_run;
    if (dry_run)
        dry_run->products = ptl_cl_classify(&chosen->problem);
    PTL_TRY(ptl_cl_find_plan(chosen->device, &chosen->problem, &chosen->plan));
    if (chosen->plan.config.unit)
        ptl_cl_gemm_specs(&chosen->device->hardware, &chosen->plan.config,
                          &chosen->problem.arguments, specs);
    return PORTILE_OK;
}

static portile_status choose_programs(ptl_cl_device *device, choice *chosen)
{
    do {
        PTL_TRY(
            ptl_cl_choose_programs(device, choose, chosen, PTL_CL_GEMM_PROGRAMS, chosen->programs));
        if (chosen->plan.config.unit->packs_pairs && !chosen->programs[0]->is_tested)
            PTL_TRY(ptl_cl_test_pairs(device, &chosen->plan, chosen->programs));
    } while (!chosen->programs[0]->handle);
    return PORTILE_OK;
}

static portile_status only_plan(choice *chosen)
{
    ptl_cl_spec specs[PTL_CL_GEMM_PROGRAMS];
    return choose(chosen, NULL, specs);
}

static void note_kernel(const choice *chosen)
{
    const ptl_cl_plan *plan = &chosen->plan;
    const ptl_cl_gemm_unit *unit = plan->config.unit;
    const ptl_tile *tile = &plan->config.tile;
    ptl_cl_program *program = chosen->programs[0];
    if (!*program->label)
        (void)snprintf(program->label, sizeof program->label, "%dx%dx%d%s%s%s", tile->m, tile->n,
                       tile->k, unit >= &ptl_cl_gemm_units[PTL_CL_UNITS] ? " in parts" : "",
                       plan->config.gate ? " scaled" : "",
                       plan->config.cuts_tiles ? " in pieces" : "");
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

/* Plans the copies' GEMMs, and tells whether they would beat the GEMM's own plan. */
static portile_status weigh_scaling(const choice *own, const ptl_cl_scaled_gemm *scaled,
                                    choice *products, bool *pays)
{
    ptl_cl_device *device = own->device;
    double cycles = ptl_cl_scaling_cycles(scaled->bytes, scaled->parts,
                                          (double)device->hardware.info.compute_units);
    *pays = false;
    /* Three products are no faster than Hopper's own way with f32, which takes any values. */
    const bool is_matched = scaled->parts > 1 && own->plan.config.unit->needs_sm_90a;
    if ((is_matched || cycles > own->plan.cycles) && !device->forced.scales_operands)
        return PORTILE_OK;
    for (int i = 0; i < scaled->parts; i++) {
        products[i] = (choice){.device = device,
                               .given = &scaled->products[i],
                               .gate = PTL_CL_IF_SCALED,
                               .is_rough = i == 0};
        PTL_TRY(only_plan(&products[i]));
        const ptl_cl_gemm_unit *unit = products[i].plan.config.unit;
        if (!unit || unit->device_unit == PTL_CL_FMA)
            return PORTILE_OK;
        cycles += ptl_cl_cycles_beside_fma(&device->hardware, &products[i].plan);
    }
    *pays = cycles < own->plan.cycles || device->forced.scales_operands;
    return PORTILE_OK;
}

/* Queues nothing unless scaled copies pay, and the driver takes all their programs. */
static portile_status try_scaling(ptl_cl_call *call, const choice *own, bool *has_run)
{
    ptl_cl_device *device = call->device;
    ptl_cl_scaled_gemm scaled;
    if (own->plan.is_tuned || (device->forced.tile.unit && !device->forced.scales_operands) ||
        device->forced.splits || ptl_cl_is_cpu_tile(&own->plan.config.tile) ||
        !ptl_cl_describe_scaled(device, &own->problem, &scaled))
        return PORTILE_OK;
    choice steps[3];
    bool pays = false;
    PTL_TRY(weigh_scaling(own, &scaled, steps, &pays));
    const ptl_cl_spec spec = ptl_cl_scaling_spec(scaled.parts);
    if (!pays)
        return PORTILE_OK;
    ptl_cl_program *scaling = NULL;
    PTL_TRY(ptl_cl_get_optional_program(device, &spec, &scaling));
    if (!scaling)
        return PORTILE_OK;
    steps[scaled.parts] =
        (choice){.device = device, .given = own->given, .gate = PTL_CL_UNLESS_SCALED};
    for (int i = 0; i <= scaled.parts; i++)
        PTL_TRY(choose_programs(device, &steps[i]));
    *has_run = true;
    note_kernel(&steps[0]);
    PTL_TRY(ptl_cl_reserve_verdicts(device));
    PTL_TRY(ptl_cl_reserve_workspace(device, scaled.bytes));
    PTL_TRY(ptl_cl_launch_scaling(call, scaling, &own->problem.gemm, &scaled.arguments));
    for (int i = 0; i <= scaled.parts; i++)
        PTL_TRY(ptl_cl_launch_gemm(call, &steps[i].plan, steps[i].programs, &steps[i].problem));
    return PORTILE_OK;
}

static portile_status run_dry(ptl_cl_device *device, choice *chosen, ptl_cl_dry_run *dry_run)
{
    PTL_TRY(dry_run->compiles ? choose_programs(device, chosen) : only_plan(chosen));
    if (!chosen->plan.config.unit)
        return ptl_fail(PORTILE_DRIVER_ERROR, "the device can run no kernel for this product");
    dry_run->plan = chosen->plan;
    dry_run->cycles = chosen->plan.cycles;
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
    bool has_run = false;
    PTL_TRY(ptl_cl_try_vectors(call, given, &has_run));
    if (has_run)
        return PORTILE_OK;
    if (ptl_cl_may_be_scaled(given)) {
        PTL_TRY(only_plan(&chosen));
        if (chosen.plan.config.unit)
            PTL_TRY(try_scaling(call, &chosen, &has_run));
        if (has_run)
            return PORTILE_OK;
    }
    PTL_TRY(choose_programs(device, &chosen));
    note_kernel(&chosen);
    return ptl_cl_launch_gemm(call, &chosen.plan, chosen.programs, &chosen.problem);
}

portile_status ptl_cl_run_gemm(void *state, const ptl_gemm *problem,
                               const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
