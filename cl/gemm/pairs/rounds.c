#include "rounds.h"

#include <math.h>

bool ptl_cl_plan_pair_rounds(const ptl_cl_device *device, const ptl_gemm *gemm, ptl_cl_plan *plan)
{
    const ptl_tile *tile = &plan->config.tile;
    const int64_t key_blocks = PTL_CL_KEY_BLOCKS(gemm->a.pair_width);
    const int steps = PTL_CL_STRETCH_TERMS / PTL_CL_PANEL_TERMS;
    const double stretch_bytes = (double)gemm->batch_count * steps *
                                 ((double)key_blocks * PTL_CL_KEY_BLOCK_BYTES +
                                  (double)plan->tiles_n * PTL_CL_VALUE_PANEL_BYTES(tile->n, 3));
    const double room = (double)(device->workspace_limit - ptl_cl_partial_bytes(gemm, plan));
    /* The kernels count a round's terms in 32 bits. */
    int64_t most = (int64_t)fmin(room / stretch_bytes, 1 << 20);
    if (most < 1)
        return false;
    if (device->forced.terms_per_launch)
        most = ptl_min(most, ptl_ceil_div(device->forced.terms_per_launch, PTL_CL_STRETCH_TERMS));
    const int64_t all = ptl_ceil_div(gemm->k, PTL_CL_STRETCH_TERMS);
    const int64_t stretches = ptl_ceil_div(all, ptl_ceil_div(all, most));
    plan->launch_terms = stretches * PTL_CL_STRETCH_TERMS;
    plan->panels = stretches * gemm->batch_count;
    plan->panel_bytes = stretches * (int64_t)stretch_bytes;
    return true;
}

portile_status ptl_cl_launch_pair_rounds(ptl_cl_call *call, const ptl_cl_plan *plan,
                                         ptl_cl_program *const *programs, const ptl_gemm *gemm,
                                         ptl_cl_gemm *arguments)
{
    cl_mem workspace = call->device->workspace.handle;
    ptl_cl_launch pack = {.kernel = programs[1]->kernels[0],
                          .arguments = arguments,
                          .argument_bytes = sizeof *arguments,
                          .buffers = {gemm->a.memory->handle, gemm->b.memory->handle, workspace},
                          .buffer_count = 3,
                          .items = PTL_CL_PAIR_PACKERS};
    const ptl_cl_launch multiply = {
        .kernel = programs[0]->kernels[0],
        .arguments = arguments,
        .argument_bytes = sizeof *arguments,
        .buffers = {workspace},
        .buffer_count = 1,
        .groups = plan->tiles * plan->slices,
        .items = ptl_cl_gemm_items(&plan->config),
        .group_cost = ptl_cl_tile_cost(&plan->config.tile, plan->launch_terms / plan->slices)};
    /* See matrix_loop.cl. */
    const bool has_second_loop = !plan->config.unit->needs_sm_90a;
    ptl_cl_launch add_others = multiply;
    add_others.kernel = has_second_loop ? programs[2]->kernels[0] : NULL;
    add_others.group_cost *= 2;
    for (int64_t first = 0; first < gemm->k; first += plan->launch_terms) {
        arguments->first_term = first;
        const int64_t terms = ptl_min(plan->launch_terms, gemm->k - first);
        pack.groups = gemm->batch_count * ptl_ceil_div(terms, PTL_CL_STRETCH_TERMS);
        PTL_TRY(ptl_cl_enqueue(call, &pack));
        PTL_TRY(ptl_cl_enqueue_groups(call, multiply, &arguments->first_tile));
        if (has_second_loop)
            PTL_TRY(ptl_cl_enqueue_groups(call, add_others, &arguments->first_tile));
    }
    return PORTILE_OK;
}
