#include "launch.h"

#include "cl/attention/launch.h"
#include "cl/attention/tables.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/tensor_maps.h"

#include <math.h>

static portile_status find_statistics(ptl_cl_call *call, const ptl_cl_backward_round *round,
                                      const ptl_cl_side *side)
{
    const ptl_attention_backward *problem = &round->problem;
    const ptl_attention *forward = &problem->forward;
    const bool has_raw_logits =
        side->plan.traits.logits == PTL_CL_RAW_LOGITS && side->plan.config.unit != PTL_CL_FMA;
    ptl_cl_statistics p = {.out = ptl_cl_describe_heads(&forward->out),
                           .d_out = ptl_cl_describe_heads(&problem->d_out),
                           .lse = ptl_cl_describe_heads(&forward->lse),
                           .d_lse = ptl_cl_describe_heads(&problem->d_lse),
                           .statistics = ptl_cl_describe_statistics(forward),
                           .heads = forward->heads,
                           .queries = forward->queries,
                           .all_rows = ptl_cl_statistics_rows(forward),
                           .cols = forward->cols,
                           .row_items = 1,
                           .out_dtype = forward->out.dtype,
                           .d_out_dtype = problem->d_out.dtype,
                           .is_aligned =
                               ptl_cl_vector_width_of(&forward->out, 1, forward->cols) >= 4 &&
                               ptl_cl_vector_width_of(&problem->d_out, 1, forward->cols) >= 4,
                           .has_d_lse = problem->d_lse.memory != NULL,
                           .lse_factor = has_raw_logits ? (float)M_LOG2E : 1};
    while (!ptl_cl_uses_cpu_configuration(call->device) && p.row_items < round->items &&
           16 * p.row_items < p.cols)
        p.row_items *= 2;
    const int rows = round->items / p.row_items;
    const ptl_cl_launch launch = {
        .kernel = round->rows->kernels[0],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {ptl_cl_handle_of(&forward->out), ptl_cl_handle_of(&problem->d_out),
                    ptl_cl_handle_of(&forward->lse), ptl_cl_handle_of(&problem->d_lse),
                    call->device->workspace.handle},
        .buffer_count = 5,
        .groups = ptl_ceil_div(p.all_rows, rows),
        .items = round->items,
        .group_cost = PTL_CL_BYTE_COST * 8 * rows * (p.cols + 1)};
    return ptl_cl_enqueue_groups(call, launch, &p.first_group);
}

static portile_status launch_pass(ptl_cl_call *call, const ptl_cl_backward_round *round,
                                  ptl_cl_side *side, const ptl_cl_attention_pass *pass)
{
    const ptl_attention *problem = &side->problem;
    const ptl_cl_attention_plan *plan = &side->plan;
    ptl_cl_gradients *g = &side->arguments;
    ptl_cl_attention *p = &g->side;
    *p = pass->arguments;
    g->first_layout_head = round->first_head;
    PTL_TRY(ptl_cl_lay_out_sequences(call, problem, p, round->starts, round->items));
    cl_mem layout = NULL;
    if (problem->pattern)
        PTL_TRY(ptl_cl_attention_table(call->device, problem->pattern, &layout));
    ptl_cl_launch loop = {
        .kernel = side->program->kernels[0],
        .arguments = g,
        .argument_bytes = sizeof *g,
        .buffers = {ptl_cl_handle_of(&problem->q), ptl_cl_handle_of(&side->partner),
                    ptl_cl_handle_of(&problem->k), ptl_cl_handle_of(&problem->v),
                    ptl_cl_handle_of(&problem->out), ptl_cl_handle_of(&side->second),
                    ptl_cl_handle_of(&problem->mask), ptl_cl_handle_of(&problem->key_lengths),
                    ptl_cl_handle_of(&problem->query_starts),
                    ptl_cl_handle_of(&problem->key_starts), layout, call->device->workspace.handle},
        .buffer_count = PTL_CL_GRADIENT_BUFFERS,
        .items = plan->config.items,
        .group_cost = pass->task_cost};
    ptl_cl_launch add = loop;
    add.kernel = round->rows->kernels[1];
    add.items = round->items;
    add.group_cost = PTL_CL_BYTE_COST * 8 * p->splits * p->tile_tokens * p->tile_cols;
    if (plan->config.unit == PTL_CL_WGMMA) {
        const ptl_cl_map_key key = {side->program->kernels[1],
                                    {(int64_t)p->queries << 32 | p->keys,
                                     (int64_t)p->width << 32 | g->value_cols, p->q.row_stride,
                                     g->partner.row_stride, p->k.row_stride, p->v.row_stride}};
        PTL_TRY(ptl_cl_prepare_maps(call, &key, &loop, &p->map_slot,
                                    &loop.buffers[loop.buffer_count++]));
    }
    for (p->first_task = 0; p->first_task < pass->tasks; p->first_task += pass->round_tasks) {
        loop.groups = ptl_min(pass->round_tasks, pass->tasks - p->first_task);
        add.groups = p->splits > 1 ? loop.groups / p->splits : 0;
        PTL_TRY(ptl_cl_enqueue_groups(call, loop, &p->first_group));
        PTL_TRY(ptl_cl_enqueue_groups(call, add, &p->first_group));
    }
    return PORTILE_OK;
}

static portile_status refuse_long_task(const ptl_attention *problem,
                                       const ptl_cl_attention_plan *plan)
{
    const ptl_cl_attention_pass *pass = &plan->passes[0];
    const double terms =
        pass->task_steps * (problem->width + problem->cols + 2 * plan->config.keys);
    if (terms <= PTL_CL_LLVMPIPE_GRADIENT_TERMS && pass->arguments.splits <= PTL_CL_LLVMPIPE_SPLITS)
        return PORTILE_OK;
    return ptl_fail(PORTILE_UNSUPPORTED,
                    "llvmpipe cuts long loops short, and these gradients are sums over too many "
                    "tokens, heads or sequences for it; use another device");
}

portile_status ptl_cl_launch_backward(ptl_cl_call *call, const ptl_cl_backward_round *round,
                                      ptl_cl_side *sides, int count)
{
    int64_t bytes = 1;
    for (int i = 0; i < count; i++) {
        ptl_cl_plan_side(call->device, &round->problem, &sides[i]);
        if (call->device->hardware.is_llvmpipe)
            PTL_TRY(refuse_long_task(&round->problem.forward, &sides[i].plan));
        bytes = ptl_max(bytes, sides[i].plan.workspace_bytes);
    }
    PTL_TRY(ptl_cl_reserve_workspace(call->device, bytes));
    for (int i = 0; i < count; i++) {
        /* fma's exponents are in other units. */
        const bool is_plain = sides[i].plan.config.unit == PTL_CL_FMA;
        if (i == 0 || is_plain != (sides[i - 1].plan.config.unit == PTL_CL_FMA))
            PTL_TRY(find_statistics(call, round, &sides[i]));
        const ptl_cl_attention_pass *passes = sides[i].plan.passes;
        for (int pass = 0; pass < 2 && passes[pass].tasks > 0; pass++)
            PTL_TRY(launch_pass(call, round, &sides[i], &passes[pass]));
    }
    return PORTILE_OK;
}
