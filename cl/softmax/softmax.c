#include "cl/operations.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/call.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "config.h"
#include "relative.h"

#include <float.h>
#include <math.h>

/* Fewer rows than this for each compute unit are sliced. */
enum { GROUPS_PER_UNIT = 2 };

/* About three passes over an f32 entry. */
#define ENTRY_COST (12 * PTL_CL_BYTE_COST)

static bool is_packed(const ptl_softmax *problem, const ptl_matrix *x)
{
    const ptl_pattern *pattern = problem->pattern;
    return x->col_stride == 1 && (!pattern || pattern->longest_line <= 1 ||
                                  x->block_stride == (int64_t)pattern->block * pattern->block);
}

/* All of a dense tensor's rows follow each other, from an aligned chunk on. */
static bool is_contiguous(const ptl_softmax *problem, const ptl_matrix *x)
{
    const ptl_batch *batch = &problem->batch;
    const int chunk = PTL_CL_STAGED_CHUNK_BYTES / ptl_dtype_size(x->dtype);
    return x->col_stride == 1 && (problem->rows == 1 || x->row_stride == problem->cols) &&
           (batch->rank == 0 ||
            (batch->rank == 1 && x->batch_strides[0] == problem->rows * problem->cols)) &&
           ptl_cl_aligned_width(x->memory, x->dtype, x->offset, 0, chunk) == chunk;
}

/* Each row starts as far into an aligned quad as the same row of `a` does. */
static bool is_in_step(const ptl_softmax *problem, const ptl_matrix *x)
{
    const ptl_matrix *a = &problem->a;
    int64_t differences = (x->offset ^ a->offset) | (x->row_stride ^ a->row_stride);
    for (int axis = 0; axis < problem->batch.rank; axis++)
        differences |= x->batch_strides[axis] ^ a->batch_strides[axis];
    return ptl_cl_aligned_width(x->memory, x->dtype, 0, (uint64_t)differences, 4) == 4;
}

static bool holds_for_all(bool (*test)(const ptl_softmax *, const ptl_matrix *),
                          const ptl_softmax *problem)
{
    return test(problem, &problem->a) && test(problem, &problem->gradient) &&
           test(problem, &problem->out);
}

static ptl_cl_softmax_traits traits_of(const ptl_cl_device *device, const ptl_softmax *problem,
                                       const ptl_cl_softmax *p)
{
    const ptl_pattern *pattern = problem->pattern;
    ptl_cl_softmax_traits traits = {
        .is_backward = problem->is_backward,
        .has_moderate_scale = fabsf(p->scale) >= FLT_MIN && fabsf(p->scale) < 0x1p64f,
        .is_packed = holds_for_all(is_packed, problem) &&
                     (problem->extent <= 1 || problem->relative.col_stride == 1),
        .is_in_step = !pattern && holds_for_all(is_in_step, problem),
        .is_contiguous = !pattern && holds_for_all(is_contiguous, problem),
        .suits_cpu_loop = ptl_cl_uses_cpu_configuration(device),
        .block = pattern ? pattern->block : 0,
        .longest_row = pattern ? pattern->longest_line * pattern->block : problem->cols,
        .a = problem->a.dtype,
        .gradient = problem->gradient.dtype,
        .out = problem->out.dtype,
        .relative = problem->extent > 0 ? problem->relative.dtype : 0};
    traits.is_aligned = traits.is_packed && p->a.vector_width >= 4 &&
                        p->gradient.vector_width >= 4 && p->out.vector_width >= 4;
    return traits;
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

/* For rows of this length. */
static double group_cost(const ptl_cl_teams *teams, const ptl_softmax *problem, int64_t entries)
{
    const int64_t cleared = problem->is_backward ? problem->extent : 0;
    const int64_t rows = teams->group_items >> ptl_cl_team_shift(teams, entries);
    return ENTRY_COST * (double)rows * (double)(entries + cleared + 1);
}

static portile_status enqueue_sparse(ptl_cl_call *call, const ptl_softmax *problem,
                                     const ptl_cl_teams *teams, ptl_cl_softmax *p,
                                     ptl_cl_launch launch)
{
    ptl_pattern *pattern = problem->pattern;
    const ptl_cl_table *tables = NULL;
    PTL_TRY(ptl_cl_softmax_tables(call->device, pattern, teams, &tables));
    p->jobs = tables->jobs;
    p->lines = pattern->heads * pattern->lines;
    p->layout_heads = pattern->heads;
    p->block_shift = __builtin_ctz((unsigned)pattern->block);
    launch.buffers[4] = tables->buffer;
    launch.groups = problem->batch.count / pattern->heads * tables->jobs;
    launch.group_cost = group_cost(teams, problem, pattern->longest_line * pattern->block);
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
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
        ptl_min(GROUPS_PER_UNIT * device->hardware.info.compute_units / rows, launch.items);
    p->slice_cols = ptl_ceil_div(segments, ptl_max(wanted, 1)) * segment;
    p->slices = (int)ptl_ceil_div(segments * segment, p->slice_cols);
    p->team_shift = ptl_cl_team_shift(teams, problem->cols);
    p->teams = rows * p->slices;
    launch.groups = ptl_ceil_div(p->teams, teams->group_items >> p->team_shift);
    launch.group_cost = group_cost(teams, problem, ptl_min(p->slice_cols, problem->cols));
    if (p->slices > 1) {
        PTL_TRY(ptl_cl_reserve_workspace(device, p->teams * 2 * (int64_t)sizeof(float)));
        launch.buffers[4] = device->workspace.handle;
        p->phase = PTL_CL_SUM_SLICES;
        PTL_TRY(ptl_cl_enqueue_groups(call, launch, &p->first_group));
        p->phase = PTL_CL_FINISH_SLICES;
    }
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
}

static portile_status enqueue_staged(ptl_cl_call *call, const ptl_softmax *problem,
                                     const ptl_cl_softmax_config *config, ptl_cl_softmax *p,
                                     ptl_cl_launch launch)
{
    p->team_shift = ptl_cl_team_shift(&config->teams, problem->cols);
    p->teams = problem->batch.count * problem->rows;
    const int round = config->teams.group_items >> p->team_shift;
    const int fitting = config->staged_entries / (int)problem->cols & -PTL_CL_STAGED_MULTIPLE;
    /* A last round with few rows would take as long as a full one. */
    p->staged_rows = fitting > round ? fitting & -round : fitting;
    launch.groups = ptl_ceil_div(p->teams, p->staged_rows);
    launch.group_cost = ENTRY_COST * config->staged_entries;
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
}

typedef struct choice {
    const ptl_cl_hardware *hardware;
    ptl_cl_softmax_traits traits;
    ptl_cl_softmax_config config;
} choice;

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *spec)
{
    choice *chosen = context;
    if (limits->max_items > 0)
        *spec = ptl_cl_softmax_spec(chosen->hardware, limits, chosen->traits, &chosen->config);
    return PORTILE_OK;
}

static portile_status enqueue(ptl_cl_call *call, const ptl_softmax *whole)
{
    /* A shared d_rel_logits has kernels of its own. */
    const bool is_shared = ptl_softmax_sharers(whole) > 1;
    ptl_softmax rows = *whole;
    rows.extent = is_shared ? 0 : whole->extent;
    const ptl_softmax *problem = &rows;

    ptl_cl_device *device = call->device;
    const ptl_pattern *pattern = problem->pattern;
    ptl_cl_softmax p = describe(problem);
    const ptl_cl_softmax_traits traits = traits_of(device, problem, &p);
    if (device->hardware.is_llvmpipe &&
        ptl_max(traits.longest_row, problem->extent) > PTL_CL_LLVMPIPE_ROW)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so a row may have at most %d entries; use "
                        "another device",
                        PTL_CL_LLVMPIPE_ROW);
    choice chosen = {.hardware = &device->hardware, .traits = traits};
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_choose_programs(device, choose, &chosen, 1, &program));
    const ptl_cl_softmax_config config = chosen.config;
    if (is_shared)
        PTL_TRY(ptl_cl_sum_relative(call, whole));

    cl_mem out = problem->out.memory->handle;
    const ptl_cl_launch launch = {
        .kernel = program->kernels[0],
        .arguments = &p,
        .argument_bytes = sizeof p,
        .buffers = {problem->a.memory->handle, problem->gradient.memory->handle, out,
                    traits.relative ? problem->relative.memory->handle : out, out},
        .buffer_count = 5,
        .items = program->spec.items};
    if (config.staged_entries)
        return enqueue_staged(call, problem, &config, &p, launch);
    return pattern ? enqueue_sparse(call, problem, &config.teams, &p, launch)
                   : enqueue_dense(call, problem, &config.teams, &p, launch);
}

portile_status ptl_cl_run_softmax(void *state, const ptl_softmax *problem,
                                  const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    ptl_note_kernel(ptl_cl_unit_names[PTL_CL_FMA],
                    problem->is_backward ? "softmax backward" : "softmax");
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
