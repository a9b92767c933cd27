#include "softmax.h"

#include "buffers.h"
#include "cl/sources.h"
#include "llvmpipe.h"
#include "softmax_tables.h"

enum { GROUP_ITEMS, ELEMENTS, CELL };

enum {
    USUAL_ITEMS = 256,
    MOST_NVIDIA_ITEMS = 512,
    SHORT_ROW = 128,
    GROUPS_PER_UNIT = 2, /* fewer rows than this are sliced */
};

/* A display's watchdog kills kernels that run for seconds. */
#define ELEMENTS_A_LAUNCH (INT64_C(1) << 30)

static const ptl_cl_routine_kind softmax_kind = {
    "softmax",
    {ptl_cl_softmax_pieces_source, ptl_cl_softmax_rows_source, ptl_cl_softmax_source},
    {"-DGROUP_ITEMS", "-DELEMENTS", "-DCELL", "-DLONG_ROWS", "-DWIDTH", "-DPACKED", "-DBACKWARD",
     "-DSPARSE", "-DBLOCK_SHIFT", "-DA_TYPE", "-DGRADIENT_TYPE", "-DOUT_TYPE", "-DRELATIVE_TYPE"},
    {"softmax"}};

ptl_cl_routine_recipe ptl_cl_softmax_recipe(const ptl_cl_hardware *hardware,
                                            const ptl_cl_softmax_form *form)
{
    const int64_t length = form->longest_row;
    const bool is_short = !form->has_single_items && length <= SHORT_ROW;
    const bool is_plain = form->is_packed && !form->relative;
    /* As many as fit the registers, unless most of them would be empty. */
    int elements = is_plain && !form->is_backward && !is_short ? 32 : 16;
    if (!form->is_packed)
        elements = 8;
    int cell = (form->is_aligned ? 8 : 16) >> is_short;
    int items = form->has_single_items ? 1 : USUAL_ITEMS;
    if (hardware->nvidia_capability && is_plain && !form->block && length > items * elements) {
        /* Up to half of a compute unit's registers can hold one row. */
        items = MOST_NVIDIA_ITEMS;
        cell = 32;
    }
    /* Smaller groups hand their registers on sooner. */
    if (hardware->nvidia_capability && length <= items / 2 * elements && items == USUAL_ITEMS)
        items /= 2;
    while (items > hardware->max_items)
        items /= 2;
    /* On a CPU, one kernel for all lengths saves compiling. */
    const bool has_long_rows = length > items * elements || form->has_single_items;
    if (has_long_rows && items == MOST_NVIDIA_ITEMS)
        elements *= 2;
    /* A constant block saves a GPU registers. Elsewhere it would only cost more compiling. */
    const bool fixes_block = form->block && hardware->info.kind != PORTILE_DEVICE_CPU;
    return (ptl_cl_routine_recipe){
        .kind = &softmax_kind,
        .values = {items, elements, (int)ptl_min(cell, items), has_long_rows,
                   form->is_aligned ? 4 : 1, form->is_packed, form->is_backward, form->block > 0,
                   fixes_block ? __builtin_ctz((unsigned)form->block) : 0, form->a, form->gradient,
                   form->out, form->relative},
        .items = items,
        .nvidia_registers = is_plain && !has_long_rows ? 64 : 128};
}

static bool is_packed(const ptl_softmax *problem, const ptl_matrix *x)
{
    const ptl_pattern *pattern = problem->pattern;
    return x->col_stride == 1 && (!pattern || pattern->longest_line <= 1 ||
                                  x->block_stride == (int64_t)pattern->block * pattern->block);
}

static ptl_cl_softmax_form form_of(const ptl_cl_device *device, const ptl_softmax *problem,
                                   const ptl_cl_softmax *p)
{
    const ptl_pattern *pattern = problem->pattern;
    ptl_cl_softmax_form form = {
        .is_backward = problem->is_backward,
        .is_packed = is_packed(problem, &problem->a) && is_packed(problem, &problem->gradient) &&
                     is_packed(problem, &problem->out) &&
                     (problem->extent <= 1 || problem->relative.col_stride == 1),
        .has_single_items = ptl_cl_uses_cpu_configuration(device),
        .block = pattern ? pattern->block : 0,
        .longest_row = pattern ? pattern->longest_line * pattern->block : problem->cols,
        .a = problem->a.dtype,
        .gradient = problem->gradient.dtype,
        .out = problem->out.dtype,
        .relative = problem->extent > 0 ? problem->relative.dtype : 0};
    form.is_aligned = form.is_packed && p->a.vector_width >= 4 && p->gradient.vector_width >= 4 &&
                      p->out.vector_width >= 4;
    return form;
}

static ptl_cl_softmax describe(const ptl_softmax *problem)
{
    const ptl_batch *batch = &problem->batch;
    return (ptl_cl_softmax){.a = ptl_cl_describe_rows(batch, &problem->a, problem->cols),
                            .gradient =
                                ptl_cl_describe_rows(batch, &problem->gradient, problem->cols),
                            .out = ptl_cl_describe_rows(batch, &problem->out, problem->cols),
                            .relative = ptl_cl_describe_rows(batch, &problem->relative, 1),
                            .batch = ptl_cl_describe_batch(batch),
                            .rows = problem->rows,
                            .cols = problem->cols,
                            .extent = problem->extent,
                            .query_offset = problem->query_offset,
                            .slices = 1,
                            .is_causal = problem->is_causal,
                            .zeros_masked_rows = problem->zeros_masked_rows,
                            .scale = problem->scale};
}

/* How many groups may share a launch, if each has rows of this length. */
static int64_t groups_a_launch(const ptl_cl_teams *teams, const ptl_softmax *problem,
                               int64_t entries)
{
    const int64_t cleared = problem->is_backward ? problem->extent : 0;
    const int64_t rows = teams->group_items >> ptl_cl_team_shift(teams, entries);
    return ELEMENTS_A_LAUNCH / rows / (entries + cleared + 1);
}

static portile_status enqueue_sparse(ptl_cl_call *call, const ptl_softmax *problem,
                                     const ptl_cl_teams *teams, ptl_cl_softmax *p,
                                     ptl_cl_launch launch)
{
    ptl_pattern *pattern = problem->pattern;
    const ptl_cl_tables *tables = NULL;
    PTL_TRY(ptl_cl_softmax_tables(call->device, pattern, teams, &tables));
    p->jobs = tables->jobs;
    p->lines = pattern->heads * pattern->lines;
    p->layout_heads = pattern->heads;
    p->block_shift = __builtin_ctz((unsigned)pattern->block);
    launch.buffers[4] = tables->buffer;
    launch.groups = problem->batch.count / pattern->heads * tables->jobs;
    return ptl_cl_enqueue_groups(
        call, launch, groups_a_launch(teams, problem, pattern->longest_line * pattern->block),
        &p->first_group);
}

static portile_status enqueue_dense(ptl_cl_call *call, const ptl_softmax *problem,
                                    const ptl_cl_teams *teams, ptl_cl_softmax *p,
                                    ptl_cl_launch launch)
{
    ptl_cl_device *device = call->device;
    const int64_t rows = problem->batch.count * problem->rows;
    const int64_t segment = (int64_t)teams->group_items * teams->item_elements;
    const int64_t segments = ptl_max(ptl_ceil_div(problem->cols, segment), 1);
    /* Each item of a team reads one slice's sum. */
    const int64_t wanted =
        ptl_min(GROUPS_PER_UNIT * device->hardware.info.compute_units / rows, teams->group_items);
    p->slice_cols = ptl_ceil_div(segments, ptl_max(wanted, 1)) * segment;
    p->slices = (int)ptl_ceil_div(segments * segment, p->slice_cols);
    p->team_shift = ptl_cl_team_shift(teams, problem->cols);
    p->teams = rows * p->slices;
    launch.groups = ptl_ceil_div(p->teams, teams->group_items >> p->team_shift);
    const int64_t most = groups_a_launch(teams, problem, ptl_min(p->slice_cols, problem->cols));
    if (p->slices > 1) {
        PTL_TRY(ptl_cl_reserve_workspace(device, p->teams * 2 * (int64_t)sizeof(float)));
        launch.buffers[4] = device->workspace.handle;
        p->phase = PTL_CL_SUM_SLICES;
        PTL_TRY(ptl_cl_enqueue_groups(call, launch, most, &p->first_group));
        p->phase = PTL_CL_FINISH_SLICES;
    }
    return ptl_cl_enqueue_groups(call, launch, most, &p->first_group);
}

static portile_status enqueue(ptl_cl_call *call, const ptl_softmax *problem)
{
    ptl_cl_device *device = call->device;
    const ptl_pattern *pattern = problem->pattern;
    ptl_cl_softmax p = describe(problem);
    const ptl_cl_softmax_form form = form_of(device, problem, &p);
    if (device->hardware.is_llvmpipe &&
        ptl_max(form.longest_row, problem->extent) > PTL_CL_LLVMPIPE_ROW)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so a row may have at most %d entries; use "
                        "another device",
                        PTL_CL_LLVMPIPE_ROW);
    const ptl_cl_routine_recipe recipe = ptl_cl_softmax_recipe(&device->hardware, &form);
    const ptl_cl_routine *routine = NULL;
    PTL_TRY(ptl_cl_get_routine(device, &recipe, &routine));

    cl_mem out = problem->out.memory->handle;
    const ptl_cl_launch launch = {
        .kernel = routine->kernels[0],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {problem->a.memory->handle, problem->gradient.memory->handle, out,
                    form.relative ? problem->relative.memory->handle : out, out},
        .buffer_count = 5,
        .items = recipe.items};
    const ptl_cl_teams teams = {recipe.values[GROUP_ITEMS], recipe.values[ELEMENTS],
                                recipe.values[CELL]};
    return pattern ? enqueue_sparse(call, problem, &teams, &p, launch)
                   : enqueue_dense(call, problem, &teams, &p, launch);
}

portile_status ptl_cl_run_softmax(void *state, const ptl_softmax *problem,
                                  const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_units[0].name, problem->is_backward ? "softmax backward" : "softmax");
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
