#include "launch.h"

#include "cl/gemm/pairs/rounds.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/tensor_maps.h"
#include "repack.h"

/* How much of a dense operand a sparse GEMM keeps coming back to. */
#define RASTER_GROUP_BYTES (INT64_C(16) << 20)

enum { SPLIT_K_ITEMS = 256 };

static void schedule(const ptl_cl_plan *plan, ptl_cl_problem *problem)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_tile *tile = &plan->config.tile;
    ptl_cl_gemm *arguments = &problem->arguments;
    arguments->tiles_m = plan->tiles_m;
    arguments->tiles_n = plan->tiles_n;
    arguments->slices = plan->slices;
    arguments->slice_k = ptl_ceil_div(ptl_ceil_div(gemm->k, tile->k), plan->slices) * tile->k;
    arguments->flush_terms = ptl_cl_flush_k(plan->config.unit, problem);
    /* The work space holds the slices' sums, then any carried sums, and then any packed panels. */
    if (ptl_cl_has_partials(plan))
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

/* The launch for a unit's marked tiles. It usually has none, and so counts as no work. */
static ptl_cl_launch describe_marked(const ptl_cl_plan *plan, const ptl_cl_program *program,
                                     const ptl_cl_launch *marker)
{
    const ptl_cl_gemm_config plain = ptl_cl_config_for_marked(&plan->config, marker->arguments);
    ptl_cl_launch launch = *marker;
    launch.kernel = program->kernels[0];
    launch.items = ptl_cl_gemm_items(&plain);
    launch.group_cost = 0;
    return launch;
}

/* Takes some tiles through their sums, launch by launch if they are carried. */
static portile_status launch_sums(ptl_cl_call *call, const ptl_cl_plan *plan,
                                  ptl_cl_program *const *programs, const ptl_cl_launch *launch,
                                  int64_t terms, ptl_cl_gemm *arguments)
{
    arguments->first_term = 0;
    do {
        arguments->ends_sums =
            !plan->config.carries || terms - arguments->first_term <= arguments->launch_terms;
        PTL_TRY(ptl_cl_enqueue(call, launch));
        if (ptl_cl_follows_with_fma(&plan->config)) {
            const ptl_cl_launch marked = describe_marked(plan, programs[1], launch);
            PTL_TRY(ptl_cl_enqueue(call, &marked));
        }
        arguments->first_term += arguments->launch_terms;
    } while (!arguments->ends_sums);
    return PORTILE_OK;
}

/* Even if no tile's values can be split, a launch must end within a watchdog's slice. */
static int64_t tiles_in_a_launch(const ptl_cl_device *device, const ptl_cl_plan *plan,
                                 ptl_cl_launch launch, int64_t terms)
{
    const ptl_tile *tile = &plan->config.tile;
    if (plan->config.carries)
        return plan->carried_tiles;
    if (!ptl_cl_splits_in_tiles(plan->config.unit))
        return ptl_cl_groups_in_a_slice(device, &launch, tile->occupancy);
    const ptl_tile plain = ptl_cl_fma_tile_like(tile);
    launch.group_cost = ptl_cl_tile_cost(&plain, terms);
    return ptl_min(ptl_cl_groups_in_a_slice(device, &launch, tile->occupancy), PTL_CL_MOST_MARKS);
}

static portile_status launch_tiles(ptl_cl_call *call, const ptl_cl_plan *plan,
                                   ptl_cl_program *const *programs, const ptl_gemm *gemm,
                                   ptl_cl_gemm *arguments, cl_mem c)
{
    const ptl_cl_device *device = call->device;
    const ptl_cl_gemm_unit *unit = plan->config.unit;
    const ptl_tile *tile = &plan->config.tile;
    const bool carries = plan->config.carries;
    const int64_t terms = ptl_cl_longest_sum(gemm, plan);
    ptl_cl_launch launch = {.kernel = programs[0]->kernels[0],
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
            .kernel = programs[0]->kernels[1],
            .arguments = arguments,
            .argument_bytes = sizeof *arguments,
            .buffers = {launch.buffers[0], launch.buffers[1], device->workspace.handle,
                        device->verdicts.handle},
            .buffer_count = 4,
            /* Even a work-group that finds its gate shut takes time. */
            .groups = plan->config.gate
                          ? ptl_min(plan->panels, 8 * device->hardware.info.compute_units)
                          : plan->panels,
            .items = launch.items};
        PTL_TRY(ptl_cl_enqueue(call, &pack));
        launch.buffers[3] = device->workspace.handle;
    }
    int64_t most_groups = INT64_MAX;
    if (unit->is_pipelined) {
        const ptl_cl_map_key key = {
            programs[0]->kernels[1],
            {arguments->m, arguments->n, arguments->k, PTL_CL_LINE_STRIDE(&arguments->a),
             PTL_CL_LINE_STRIDE(&arguments->b), PTL_CL_LINE_STRIDE(&arguments->c)}};
        PTL_TRY(ptl_cl_prepare_maps(call, &key, &launch, &arguments->map_slot,
                                    &launch.buffers[launch.buffer_count++]));
        most_groups = device->hardware.info.compute_units * tile->occupancy;
    }
    if (ptl_cl_marks_tiles(&plan->config) || plan->config.gate)
        launch.buffers[launch.buffer_count++] = device->verdicts.handle;
    if (plan->config.cuts_tiles)
        launch.buffers[launch.buffer_count++] = device->workspace.handle;
    launch.buffers[launch.buffer_count++] = ptl_cl_bias_buffer(gemm);
    int64_t tiles = plan->tiles * plan->slices;
    const int64_t most = tiles_in_a_launch(device, plan, launch, terms);
    /* A failure between two launches must leave no tile's pieces half counted. */
    const int64_t more_pieces = plan->cut_tiles * (plan->pieces - 1);
    const bool cuts_tiles = tiles + more_pieces <= most;
    arguments->whole_tiles = tiles - (cuts_tiles ? plan->cut_tiles : 0);
    arguments->pieces = plan->pieces;
    tiles += cuts_tiles ? more_pieces : 0;
    const double cost = launch.group_cost;
    for (arguments->first_tile = 0; arguments->first_tile < tiles; arguments->first_tile += most) {
        arguments->launch_tiles = (int)ptl_min(most, tiles - arguments->first_tile);
        launch.groups = ptl_min(arguments->launch_tiles, most_groups);
        launch.group_cost = cost * arguments->launch_tiles / (double)launch.groups;
        const bool has_many_short_tiles =
            gemm->k <= INT64_C(2) * tile->k && arguments->launch_tiles >= 4 * launch.groups;
        arguments->bundle = has_many_short_tiles ? 2 : 1;
        PTL_TRY(launch_sums(call, plan, programs, &launch, terms, arguments));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_describe_adding(ptl_cl_device *device, const ptl_gemm *gemm,
                                      const ptl_cl_gemm *arguments, ptl_cl_launch *launch)
{
    const ptl_cl_spec spec = ptl_cl_split_k_spec(ptl_gemm_is_fused(gemm));
    int items = SPLIT_K_ITEMS;
    ptl_cl_program *adder = NULL;
    PTL_TRY(ptl_cl_get_program(device, &spec, &items, &adder));
    *launch = (ptl_cl_launch){
        .kernel = adder->kernels[0],
        .arguments = arguments,
        .argument_bytes = sizeof *arguments,
        .buffers = {device->workspace.handle, gemm->c.memory->handle, ptl_cl_bias_buffer(gemm)},
        .buffer_count = 3,
        .groups = ptl_ceil_div(arguments->slice_stride / 4, items),
        .items = items};
    return PORTILE_OK;
}

/* The slices store their plain sums in the work space, and a second kernel stores those in c. */
static portile_status launch_slices(ptl_cl_call *call, const ptl_cl_plan *plan,
                                    ptl_cl_program *const *programs, const ptl_gemm *gemm,
                                    ptl_cl_gemm *arguments)
{
    ptl_cl_device *device = call->device;
    ptl_cl_launch finish;
    PTL_TRY(ptl_cl_describe_adding(device, gemm, arguments, &finish));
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
    PTL_TRY(plan->config.unit->packs_pairs
                ? ptl_cl_launch_pair_rounds(call, plan, programs, gemm, &partial)
                : launch_tiles(call, plan, programs, gemm, &partial, device->workspace.handle));
    return ptl_cl_enqueue(call, &finish);
}

portile_status ptl_cl_reserve_verdicts(ptl_cl_device *device)
{
    return device->verdicts.handle
               ? PORTILE_OK
               : ptl_cl_allocate(device, sizeof(ptl_cl_verdicts), &device->verdicts);
}

portile_status ptl_cl_launch_gemm(ptl_cl_call *call, const ptl_cl_plan *plan,
                                  ptl_cl_program *const *programs, ptl_cl_problem *problem)
{
    ptl_cl_device *device = call->device;
    const ptl_gemm *gemm = &problem->gemm;
    ptl_cl_gemm *arguments = &problem->arguments;
    if (plan->tables)
        PTL_TRY(ptl_cl_upload_tables(device, ptl_cl_pattern_of(gemm), plan->tables));
    if (plan->repack_bytes > 0)
        PTL_TRY(ptl_cl_repack(call, problem));
    if (ptl_cl_marks_tiles(&plan->config))
        PTL_TRY(ptl_cl_reserve_verdicts(device));
    schedule(plan, problem);
    PTL_TRY(ptl_cl_reserve_workspace(device, arguments->packed_offset + plan->panel_bytes +
                                                 ptl_cl_piece_bytes(plan)));
    if (ptl_cl_has_partials(plan))
        return launch_slices(call, plan, programs, gemm, arguments);
    return launch_tiles(call, plan, programs, gemm, arguments, gemm->c.memory->handle);
}
