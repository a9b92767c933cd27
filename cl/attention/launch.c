#include "launch.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/tensor_maps.h"
#include "spec.h"
#include "tables.h"

enum { COMBINING_LANE = 32, COMBINING_ITEMS = 256, COMBINING_OCCUPANCY = 32 };

static portile_status launch_on_hopper(ptl_cl_call *call, ptl_cl_attention *p, int occupancy,
                                       const ptl_cl_program *loop, ptl_cl_launch launch)
{
    const ptl_cl_map_key key = {loop->kernels[1],
                                {(int64_t)p->queries << 32 | p->keys, p->width, p->cols,
                                 p->q.row_stride, p->k.row_stride, p->v.row_stride}};
    PTL_TRY(ptl_cl_prepare_maps(call, &key, &launch, &p->map_slot,
                                &launch.buffers[launch.buffer_count++]));
    const double task_cost = launch.group_cost;
    const int64_t tasks = launch.groups;
    const int64_t most = ptl_cl_groups_in_a_slice(call->device, &launch, occupancy);
    for (p->first_group = 0; p->first_group < tasks; p->first_group += most) {
        p->launch_tasks = (int)ptl_min(most, tasks - p->first_group);
        launch.groups =
            ptl_min(p->launch_tasks, call->device->hardware.info.compute_units * occupancy);
        launch.group_cost = task_cost * p->launch_tasks / (double)launch.groups;
        PTL_TRY(ptl_cl_enqueue(call, &launch));
    }
    return PORTILE_OK;
}

/* `launch` is that of the round's tasks, and `items` the most that `kernel` may have. */
static portile_status combine_splits(ptl_cl_call *call, ptl_cl_attention *p, ptl_cl_launch launch,
                                     cl_kernel kernel, int items)
{
    const int64_t tiles = launch.groups / p->splits;
    const int64_t rows = PTL_CL_MOST_ROWS(p);
    const int64_t at_once = call->device->hardware.info.compute_units * COMBINING_OCCUPANCY;
    p->combined_rows = (int)ptl_max(ptl_min(tiles * rows / at_once, rows), 1);
    while (items > COMBINING_LANE && items / COMBINING_LANE * 4 > p->splits)
        items /= 2;
    launch.kernel = kernel;
    launch.items = items;
    launch.groups = tiles * ptl_ceil_div(rows, p->combined_rows);
    launch.group_cost = PTL_CL_BYTE_COST * 4 * p->combined_rows * p->splits * p->tile_cols;
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
}

portile_status ptl_cl_lay_out_sequences(ptl_cl_call *call, const ptl_attention *problem,
                                        const ptl_cl_attention *p, const ptl_cl_program *helpers,
                                        int items)
{
    if (!p->query_starts.exists && !p->key_starts.exists)
        return PORTILE_OK;
    const ptl_cl_launch launch = {.kernel = helpers->kernels[1],
                                  .arguments = p,
                                  .argument_bytes = sizeof *p,
                                  .buffers = {ptl_cl_handle_of(&problem->query_starts),
                                              ptl_cl_handle_of(&problem->key_starts),
                                              call->device->workspace.handle},
                                  .buffer_count = 3,
                                  .groups = 1,
                                  .items = items};
    return ptl_cl_enqueue(call, &launch);
}

portile_status ptl_cl_launch_attention(ptl_cl_call *call, const ptl_attention *problem,
                                       ptl_cl_attention_plan *plan, const ptl_cl_program *loop)
{
    ptl_cl_device *device = call->device;
    cl_mem layout = NULL;
    if (problem->pattern)
        PTL_TRY(ptl_cl_attention_table(device, problem->pattern, &layout));
    ptl_cl_program *helpers = NULL;
    int helper_items = COMBINING_ITEMS;
    if (plan->workspace_bytes > 0) {
        const ptl_cl_spec spec = ptl_cl_combine_spec(plan->traits.has_many_tasks);
        PTL_TRY(ptl_cl_get_program(device, &spec, &helper_items, &helpers));
        PTL_TRY(ptl_cl_reserve_workspace(device, plan->workspace_bytes));
    }
    ptl_cl_launch launch = {
        .kernel = loop->kernels[0],
        .argument_bytes = sizeof(ptl_cl_attention),
        .buffers = {ptl_cl_handle_of(&problem->q), ptl_cl_handle_of(&problem->k),
                    ptl_cl_handle_of(&problem->v), ptl_cl_handle_of(&problem->out),
                    ptl_cl_handle_of(&problem->lse), ptl_cl_handle_of(&problem->mask),
                    ptl_cl_handle_of(&problem->sinks), ptl_cl_handle_of(&problem->key_lengths),
                    ptl_cl_handle_of(&problem->page_table),
                    ptl_cl_handle_of(&problem->query_starts),
                    ptl_cl_handle_of(&problem->key_starts), layout,
                    helpers ? device->workspace.handle : NULL},
        .buffer_count = PTL_CL_ATTENTION_BUFFERS,
        .items = plan->config.items};
    for (ptl_cl_attention_pass *pass = plan->passes; pass < plan->passes + 2 && pass->tasks > 0;
         pass++) {
        ptl_cl_attention *p = &pass->arguments;
        launch.arguments = p;
        launch.group_cost = pass->task_cost;
        if (helpers)
            PTL_TRY(ptl_cl_lay_out_sequences(call, problem, p, helpers, helper_items));
        for (p->first_task = 0; p->first_task < pass->tasks; p->first_task += pass->round_tasks) {
            launch.groups = ptl_min(pass->round_tasks, pass->tasks - p->first_task);
            PTL_TRY(plan->config.unit == PTL_CL_WGMMA
                        ? launch_on_hopper(call, p, plan->config.occupancy, loop, launch)
                        : ptl_cl_enqueue_groups(call, launch, &p->first_group));
            if (helpers && p->splits > 1 && p->queries > 0)
                PTL_TRY(combine_splits(call, p, launch, helpers->kernels[0], helper_items));
        }
    }
    return PORTILE_OK;
}
