/* From a GEMM to kernel launches. */
#include "gemm.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/program.h"
#include "cl/runtime/tensor_maps.h"
#include "repack.h"

#include <inttypes.h>
#include <stdio.h>

/* How much of a dense operand a sparse GEMM keeps coming back to. */
#define RASTER_GROUP_BYTES (INT64_C(16) << 20)

enum { SPLIT_K_ITEMS = 256 };

typedef struct choice {
    const ptl_cl_device *device;
    const ptl_gemm *given;
    ptl_cl_problem problem;
    ptl_cl_plan plan;
} choice;

/* The planner passes over rejected tiles by itself, so it needs no limits. */
static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *spec)
{
    (void)limits;
    choice *chosen = context;
    ptl_cl_describe(chosen->given, &chosen->problem);
    ptl_cl_dry_run *dry_run = chosen->device->forced.dry_run;
    if (dry_run)
        dry_run->products = ptl_cl_classify(&chosen->problem);
    PTL_TRY(ptl_cl_make_plan(chosen->device, &chosen->problem, &chosen->plan));
    if (chosen->plan.config.unit)
        *spec = ptl_cl_gemm_spec(&chosen->device->hardware, &chosen->plan.config);
    return PORTILE_OK;
}

static void schedule(const ptl_cl_plan *plan, ptl_cl_problem *problem)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_tile *tile = &plan->config.tile;
    ptl_cl_gemm *arguments = &problem->arguments;
    arguments->tiles_m = plan->tiles_m;
    arguments->tiles_n = plan->tiles_n;
    arguments->slices = plan->slices;
    arguments->slice_k = ptl_ceil_div(ptl_ceil_div(gemm->k, tile->k), plan->slices) * tile->k;
    arguments->flush_steps = ptl_cl_flush_k(plan->config.unit, gemm) / tile->k;
    /* The work space holds the slices' sums, then any carried sums, and then any packed panels. */
    if (plan->slices > 1)
        arguments->slice_stride = ptl_cl_slice_stride(gemm);
    arguments->carry_offset = arguments->slice_stride * plan->slices * (int)sizeof(float);
    arguments->packed_offset = arguments->carry_offset + ptl_cl_carry_bytes(plan);
    arguments->launch_terms = plan->launch_terms;
    if (!plan->tables)
        return;
    const ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    const int along = plan->config.mode == PTL_CL_SPARSE_B ? tile->m : tile->n;
    arguments->jobs = plan->tables->table.jobs;
    arguments->long_jobs = plan->tables->long_jobs;
    arguments->layout_heads = pattern->heads;
    arguments->block_shift = __builtin_ctz((unsigned)pattern->block);
    arguments->raster_group = (int)ptl_max(
        RASTER_GROUP_BYTES / ptl_dtype_size(gemm->a.dtype) / along / ptl_max(gemm->k, 1), 1);
}

/* Takes the same tiles through their sums, launch by launch. */
static portile_status launch_carrying(ptl_cl_call *call, const ptl_cl_launch *launch, int64_t terms,
                                      ptl_cl_gemm *arguments)
{
    for (arguments->first_term = 0; arguments->first_term < terms;
         arguments->first_term += arguments->launch_terms) {
        arguments->ends_sums = terms - arguments->first_term <= arguments->launch_terms;
        PTL_TRY(ptl_cl_enqueue(call, launch));
    }
    return PORTILE_OK;
}

static portile_status launch_tiles(ptl_cl_call *call, const ptl_cl_plan *plan,
                                   const ptl_cl_program *program, const ptl_gemm *gemm,
                                   ptl_cl_gemm *arguments, cl_mem c)
{
    const ptl_cl_device *device = call->device;
    const ptl_cl_gemm_unit *unit = plan->config.unit;
    const ptl_tile *tile = &plan->config.tile;
    const bool carries = plan->config.carries;
    const int64_t terms = ptl_cl_longest_sum(gemm, plan);
    ptl_cl_launch launch = {.kernel = program->kernels[0],
                            .arguments = arguments,
                            .argument_bytes = sizeof *arguments,
                            .buffers = {gemm->a.memory->handle, gemm->b.memory->handle, c,
                                        plan->tables ? plan->tables->table.buffer : NULL},
                            .buffer_count = 4,
                            .items = ptl_cl_gemm_items(&plan->config),
                            .group_cost =
                                ptl_cl_tile_cost(tile, carries ? plan->launch_terms : terms)};
    if (carries)
        launch.buffers[launch.buffer_count++] = device->workspace.handle;
    if (plan->panels > 0) {
        const ptl_cl_launch pack = {
            .kernel = program->kernels[1],
            .arguments = arguments,
            .argument_bytes = sizeof *arguments,
            .buffers = {launch.buffers[0], launch.buffers[1], device->workspace.handle},
            .buffer_count = 3,
            .groups = plan->panels,
            .items = launch.items};
        PTL_TRY(ptl_cl_enqueue(call, &pack));
        launch.buffers[3] = device->workspace.handle;
    }
    int64_t most_groups = INT64_MAX;
    if (unit->is_pipelined) {
        const ptl_cl_map_key key = {
            program->kernels[1],
            {arguments->m, arguments->n, arguments->k, PTL_CL_LINE_STRIDE(&arguments->a),
             PTL_CL_LINE_STRIDE(&arguments->b), PTL_CL_LINE_STRIDE(&arguments->c)}};
        PTL_TRY(ptl_cl_prepare_maps(call, &key, &launch, &arguments->map_slot,
                                    &launch.buffers[launch.buffer_count++]));
        most_groups = device->hardware.info.compute_units * tile->occupancy;
    }
    const int64_t tiles = plan->tiles * plan->slices;
    const int64_t most =
        carries ? plan->carried_tiles : ptl_cl_groups_in_a_slice(device, &launch, tile->occupancy);
    const double cost = launch.group_cost;
    for (arguments->first_tile = 0; arguments->first_tile < tiles; arguments->first_tile += most) {
        arguments->launch_tiles = (int)ptl_min(most, tiles - arguments->first_tile);
        launch.groups = ptl_min(arguments->launch_tiles, most_groups);
        launch.group_cost = cost * arguments->launch_tiles / (double)launch.groups;
        const bool has_many_short_tiles =
            gemm->k <= INT64_C(2) * tile->k && arguments->launch_tiles >= 4 * launch.groups;
        arguments->bundle = has_many_short_tiles ? 2 : 1;
        PTL_TRY(carries ? launch_carrying(call, &launch, terms, arguments)
                        : ptl_cl_enqueue(call, &launch));
    }
    return PORTILE_OK;
}

/* The slices store their plain sums in the work space, and a second kernel stores those in c. */
static portile_status launch_slices(ptl_cl_call *call, const ptl_cl_plan *plan,
                                    const ptl_cl_program *program, const ptl_gemm *gemm,
                                    ptl_cl_gemm *arguments)
{
    ptl_cl_device *device = call->device;
    int items = SPLIT_K_ITEMS;
    ptl_cl_program *adder = NULL;
    PTL_TRY(ptl_cl_get_program(device, &ptl_cl_split_k_spec, &items, &adder));
    ptl_cl_gemm partial = *arguments;
    partial.c = (ptl_cl_matrix){.outer_stride = ptl_ceil_div(gemm->n, 4) * 4,
                                .inner_stride = 1,
                                .block_stride = gemm->col_group,
                                .inner_major = true,
                                .vector_width = 4};
    int64_t stride = gemm->m * partial.c.outer_stride;
    for (int axis = 0; axis < partial.batch_rank; axis++) {
        partial.c.batch_strides[axis] = stride;
        stride *= partial.batch_shape[axis];
    }
    partial.c_dtype = PTL_CL_F32;
    partial.alpha = 1;
    partial.beta = 0;
    PTL_TRY(launch_tiles(call, plan, program, gemm, &partial, device->workspace.handle));

    const ptl_cl_launch finish = {.kernel = adder->kernels[0],
                                  .arguments = arguments,
                                  .argument_bytes = sizeof *arguments,
                                  .buffers = {device->workspace.handle, gemm->c.memory->handle},
                                  .buffer_count = 2,
                                  .groups = ptl_ceil_div(arguments->slice_stride / 4, items),
                                  .items = items};
    return ptl_cl_enqueue(call, &finish);
}

static void note_kernel(const ptl_cl_plan *plan, ptl_cl_program *program)
{
    const ptl_tile *tile = &plan->config.tile;
    if (!*program->label)
        (void)snprintf(program->label, sizeof program->label, "%dx%dx%d", tile->m, tile->n,
                       tile->k);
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
    ptl_note_kernel(plan->config.unit->name, detail);
}

static portile_status run_dry(ptl_cl_device *device, choice *chosen, ptl_cl_dry_run *dry_run)
{
    ptl_cl_spec spec;
    ptl_cl_program *program = NULL;
    PTL_TRY(dry_run->compiles ? ptl_cl_choose_programs(device, choose, chosen, 1, &program)
                              : choose(chosen, NULL, &spec));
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
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_choose_programs(device, choose, &chosen, 1, &program));
    const ptl_cl_plan *plan = &chosen.plan;
    const ptl_gemm *gemm = &chosen.problem.gemm;
    ptl_cl_gemm *arguments = &chosen.problem.arguments;
    if (plan->tables)
        PTL_TRY(ptl_cl_upload_tables(device, ptl_cl_pattern_of(gemm), plan->tables));
    if (plan->repack_bytes > 0)
        PTL_TRY(ptl_cl_repack(call, &chosen.problem));
    schedule(plan, &chosen.problem);
    PTL_TRY(ptl_cl_reserve_workspace(device, arguments->packed_offset + plan->panel_bytes));
    note_kernel(plan, program);
    if (plan->slices > 1)
        return launch_slices(call, plan, program, gemm, arguments);
    return launch_tiles(call, plan, program, gemm, arguments, gemm->c.memory->handle);
}

portile_status ptl_cl_run_gemm(void *state, const ptl_gemm *problem,
                               const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
