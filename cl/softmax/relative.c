/* Plans and launches relative.cl. Half of the work space may hold the sharers' means, and
 * half the slices' sums. What doesn't fit goes in rounds. */
#include "relative.h"

#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "config.h"
#include "diagonals.h"

enum { FIND_MEANS, SUM_DIAGONALS };

enum {
    TERMS_PER_SLICE = 64,
    MOST_SLICES = 256,
    /* Slices' sums cost time and memory, so beyond the first few each needs this many entries. */
    FREE_SUMS = 1 << 18,
    ENTRIES_PER_SUM = 16,
    ENTRIES_PER_ITEM = 16, /* in a team that finds a mean */
    LEAST_TEAM = 8,        /* which reads whole cache sectors */
    CELL = 32,
};

/* A term reads a weight, a gradient and a mean. */
#define TERM_COST (12 * PTL_CL_BYTE_COST)

typedef struct relative_run {
    ptl_cl_call *call;
    const ptl_softmax *problem;
    ptl_cl_program *program;
    ptl_cl_relative_sums p;
    ptl_cl_launch launch;
    int64_t targets, sharers;
    int64_t round_targets, round_sharers, window_cols; /* at most */
    int64_t matrix_sharers;                            /* in one step of the shared batch */
    int64_t item_terms;                                /* at most, in one round */
    bool has_partials;
} relative_run;

/* The batch's axes along which `relative` is shared, or else the others, and `x` along them. */
static ptl_cl_matrix describe_part(const ptl_softmax *problem, int rank, bool is_shared,
                                   const ptl_matrix *x, ptl_cl_batch *described)
{
    ptl_batch batch = {0};
    ptl_matrix part = *x;
    part.offset = is_shared ? 0 : x->offset;
    for (int axis = 0; axis < rank; axis++) {
        if ((problem->relative.batch_strides[axis] == 0) != is_shared)
            continue;
        part.batch_strides[batch.rank] = x->batch_strides[axis];
        batch.shape[batch.rank++] = problem->batch.shape[axis];
    }
    *described = ptl_cl_describe_batch(&batch);
    return ptl_cl_describe_rows(&batch, &part, 1);
}

static ptl_cl_relative_sums describe(const ptl_softmax *problem)
{
    ptl_cl_relative_sums p = {.rows = problem->rows,
                              .cols = problem->cols,
                              .extent = problem->extent,
                              .query_offset = problem->query_offset,
                              .merged_heads = 1,
                              .is_causal = problem->is_causal,
                              .relative_dtype = problem->relative.dtype};
    const ptl_pattern *pattern = problem->pattern;
    int rank = problem->batch.rank;
    if (pattern) {
        p.lines = pattern->lines;
        p.blocks = pattern->count;
        p.layout_heads = pattern->heads;
        p.block_shift = __builtin_ctz((unsigned)pattern->block);
    }
    /* The layout's own heads differ, so if they share, its table runs through them. */
    if (pattern && pattern->heads > 1 && problem->relative.batch_strides[rank - 1] == 0) {
        p.merged_heads = pattern->heads;
        rank--;
    }
    p.a = describe_part(problem, rank, false, &problem->a, &p.own);
    p.gradient = describe_part(problem, rank, false, &problem->gradient, &p.own);
    p.relative = describe_part(problem, rank, false, &problem->relative, &p.own);
    p.shared_a = describe_part(problem, rank, true, &problem->a, &p.shared);
    p.shared_gradient = describe_part(problem, rank, true, &problem->gradient, &p.shared);
    return p;
}

/* log2 of the least power of two that reaches `wanted`, or of `most`. */
static int shift_for(int64_t wanted, int most)
{
    int shift = 0;
    while (1 << shift < wanted && 2 << shift <= most)
        shift++;
    return shift;
}

static void choose_teams(relative_run *self)
{
    ptl_cl_relative_sums *p = &self->p;
    const bool is_cpu = ptl_cl_uses_cpu_configuration(self->call->device);
    const int64_t entries = ptl_softmax_row_entries(self->problem);
    const int64_t least = self->problem->pattern ? LEAST_TEAM : ptl_min(entries, LEAST_TEAM);
    p->team_shift =
        shift_for(ptl_max(entries / ENTRIES_PER_ITEM, least), is_cpu ? 1 : self->launch.items);
    p->cell = 1 << shift_for(p->extent, is_cpu ? 1 : CELL);
}

/* The most terms, live or not, that a work-item meets in one step of the shared batch. */
static int64_t longest_diagonal(const relative_run *self)
{
    const ptl_cl_relative_sums *p = &self->p;
    if (self->problem->sharing_rows == 1)
        return p->merged_heads;
    if (self->problem->pattern)
        return ptl_min(2 * p->merged_heads * p->lines, p->blocks) << p->block_shift;
    return ptl_min(p->rows, p->cols + p->cell) + PTL_CL_RELATIVE_RUN - 1;
}

/* Returns the bytes of work space. */
static int64_t cut_into_rounds(relative_run *self)
{
    const ptl_softmax *problem = self->problem;
    ptl_cl_relative_sums *p = &self->p;
    const int64_t most_means = self->call->device->workspace_limit / 2 / (int64_t)sizeof(float);
    const int64_t most_sums = most_means / 2;
    const int64_t rows = problem->batch.count * problem->rows;
    self->sharers = ptl_softmax_sharers(problem);
    self->targets = rows / self->sharers;
    self->matrix_sharers = p->merged_heads * problem->sharing_rows;
    self->round_sharers = ptl_min(self->sharers, most_means);
    self->round_targets = ptl_min(self->targets, most_means / self->round_sharers);
    self->window_cols = p->extent;

    const int64_t terms =
        ptl_ceil_div(self->round_sharers, self->matrix_sharers) * longest_diagonal(self);
    const int64_t sums =
        ptl_max(rows * ptl_softmax_row_entries(problem) / ENTRIES_PER_SUM, FREE_SUMS);
    const int64_t wanted = ptl_min(ptl_ceil_div(terms, TERMS_PER_SLICE), MOST_SLICES);
    p->slices = (int)ptl_max(1, ptl_min(wanted, sums / self->targets / p->extent));
    self->item_terms = ptl_ceil_div(terms, p->slices);
    self->has_partials = p->slices > 1 || self->round_sharers < self->sharers;
    if (self->has_partials) {
        self->window_cols = ptl_min(p->extent, most_sums / p->slices);
        const int64_t target_sums = self->window_cols * p->slices;
        self->round_targets = ptl_min(self->round_targets, most_sums / target_sums);
        p->first_mean = 2 * self->round_targets * target_sums;
    }
    return (p->first_mean + self->round_targets * self->round_sharers) * (int64_t)sizeof(float);
}

static portile_status launch(relative_run *self, int kernel, int64_t items, int64_t item_terms)
{
    ptl_cl_launch each = self->launch;
    each.kernel = self->program->kernels[kernel];
    each.groups = ptl_ceil_div(items, each.items);
    each.group_cost = TERM_COST * each.items * (double)(item_terms + 1);
    return ptl_cl_enqueue_groups(self->call, each, &self->p.first_group);
}

static portile_status find_means(relative_run *self)
{
    const ptl_cl_relative_sums *p = &self->p;
    const ptl_pattern *pattern = self->problem->pattern;
    const int64_t longest = pattern ? pattern->longest_line * pattern->block : p->cols;
    return launch(self, FIND_MEANS, p->targets * p->sharers << p->team_shift,
                  longest >> p->team_shift);
}

static portile_status sum_window(relative_run *self)
{
    ptl_cl_relative_sums *p = &self->p;
    const int64_t items = p->targets * ptl_ceil_div(p->window_cols, p->cell) * p->cell;
    p->phase = self->has_partials ? PTL_CL_SUM_SLICES : PTL_CL_WHOLE_ROWS;
    for (p->first_sharer = 0; p->first_sharer < self->sharers; p->first_sharer += p->sharers) {
        p->sharers = ptl_min(self->round_sharers, self->sharers - p->first_sharer);
        p->first_shared = p->first_sharer / self->matrix_sharers;
        p->shared_count =
            ptl_ceil_div(p->first_sharer + p->sharers, self->matrix_sharers) - p->first_shared;
        /* Otherwise the last window's means are still there. */
        if (p->first_col == 0 || p->sharers < self->sharers)
            PTL_TRY(find_means(self));
        PTL_TRY(launch(self, SUM_DIAGONALS, items * p->slices, self->item_terms));
    }
    p->phase = PTL_CL_FINISH_SLICES;
    return self->has_partials ? launch(self, SUM_DIAGONALS, items, p->slices) : PORTILE_OK;
}

static portile_status prepare(relative_run *self)
{
    ptl_cl_device *device = self->call->device;
    const ptl_softmax *problem = self->problem;
    const ptl_cl_relative_traits traits = {.is_sparse = problem->pattern != NULL,
                                           .shares_rows = problem->sharing_rows > 1,
                                           .a = problem->a.dtype,
                                           .gradient = problem->gradient.dtype};
    const ptl_cl_spec spec = ptl_cl_relative_spec(&traits);
    int items = PTL_CL_RELATIVE_ITEMS;
    PTL_TRY(ptl_cl_get_program(device, &spec, &items, &self->program));
    self->launch =
        (ptl_cl_launch){.arguments = &self->p,
                        .argument_bytes = sizeof self->p,
                        .buffers = {problem->a.memory->handle, problem->gradient.memory->handle,
                                    problem->relative.memory->handle},
                        .buffer_count = 5,
                        .items = items};
    choose_teams(self);
    const int64_t bytes = cut_into_rounds(self);
    if (device->hardware.is_llvmpipe && self->item_terms > PTL_CL_LLVMPIPE_SHARERS)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, and too many rows share d_rel_logits; use "
                        "another device");
    PTL_TRY(ptl_cl_reserve_workspace(device, bytes));
    self->launch.buffers[3] = self->launch.buffers[4] = device->workspace.handle;
    if (!problem->pattern)
        return PORTILE_OK;
    const ptl_cl_table *tables = NULL;
    PTL_TRY(ptl_cl_diagonal_tables(device, problem->pattern, self->p.merged_heads > 1,
                                   traits.shares_rows, &tables));
    self->launch.buffers[3] = tables->buffer;
    return PORTILE_OK;
}

portile_status ptl_cl_sum_relative(ptl_cl_call *call, const ptl_softmax *problem)
{
    relative_run self = {.call = call, .problem = problem, .p = describe(problem)};
    PTL_TRY(prepare(&self));
    ptl_cl_relative_sums *p = &self.p;
    for (; p->first_target < self.targets; p->first_target += p->targets) {
        p->targets = ptl_min(self.round_targets, self.targets - p->first_target);
        for (p->first_col = 0; p->first_col < p->extent; p->first_col += p->window_cols) {
            p->window_cols = ptl_min(self.window_cols, p->extent - p->first_col);
            PTL_TRY(sum_window(&self));
        }
    }
    return PORTILE_OK;
}
