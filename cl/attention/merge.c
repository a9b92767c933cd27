#include "arguments.h"
#include "attention.h"
#include "cl/runtime/call.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "cl/sources.h"

enum { ITEMS = 256 };

const ptl_cl_spec ptl_cl_merge_spec = {
    .root = &ptl_cl_attention_merge_root, .kernels = {"merge"}, .items = 1};

static portile_status run(ptl_cl_call *call, const ptl_merge_attention *problem)
{
    int items = ITEMS;
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_get_program(call->device, &ptl_cl_merge_spec, &items, &program));
    const ptl_batch *batch = &problem->batch;
    ptl_cl_merge p = {.out_a = ptl_cl_describe_rows(batch, &problem->out_a, problem->cols),
                      .lse_a = ptl_cl_describe_rows(batch, &problem->lse_a, 1),
                      .out_b = ptl_cl_describe_rows(batch, &problem->out_b, problem->cols),
                      .lse_b = ptl_cl_describe_rows(batch, &problem->lse_b, 1),
                      .out = ptl_cl_describe_rows(batch, &problem->out, problem->cols),
                      .lse = ptl_cl_describe_rows(batch, &problem->lse, 1),
                      .batch = ptl_cl_describe_batch(batch),
                      .rows = problem->rows,
                      .all_rows = batch->count * problem->rows,
                      .cols = problem->cols,
                      .a_dtype = problem->out_a.dtype,
                      .b_dtype = problem->out_b.dtype,
                      .out_dtype = problem->out.dtype,
                      .has_lse = problem->lse.memory != NULL,
                      .row_items = 1};
    /* Each work-item finds its row's weights, so it takes a few quads. On a CPU it takes them all.
     */
    while (!ptl_cl_uses_cpu_configuration(call->device) && p.row_items < items &&
           16 * (int64_t)p.row_items < p.cols)
        p.row_items *= 2;
    const int rows = items / p.row_items;
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA], "merge attention");
    const ptl_cl_launch launch = {
        .kernel = program->kernels[0],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {problem->out_a.memory->handle, problem->lse_a.memory->handle,
                    problem->out_b.memory->handle, problem->lse_b.memory->handle,
                    problem->out.memory->handle, p.has_lse ? problem->lse.memory->handle : NULL},
        .buffer_count = 6,
        .groups = ptl_ceil_div(p.all_rows, rows),
        .items = items,
        .group_cost = PTL_CL_BYTE_COST * 12 * rows * ((double)p.cols + 1)};
    return ptl_cl_enqueue_groups(call, launch, &p.first_group);
}

portile_status ptl_cl_run_merge_attention(void *state, const ptl_merge_attention *problem,
                                          const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, run(&call, problem));
}
