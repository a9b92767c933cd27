#include "plan.h"

#include "cl/runtime/backlog.h"
#include "cl/runtime/call.h"
#include "cl/runtime/matrices.h"

#include <math.h>

enum {
    FEW_ROWS = 64,
    FEW_TOKENS = 16,
    HIDDEN_PROMPT = 512,
    PACKED_SPREAD = 8,      /* the longest packed sequence is taken to be so many times the mean */
    LEAST_SPLIT_KEYS = 256, /* fewer would cost more in partial results than they save */
    MOST_SPLITS_OF_A_BUSY_LAYOUT = 4
};

ptl_cl_heads ptl_cl_describe_heads(const ptl_matrix *x)
{
    return (ptl_cl_heads){x->offset, x->batch_strides[0], x->batch_strides[1], x->row_stride,
                          x->col_stride};
}

static ptl_cl_vector describe_vector(const ptl_matrix *x)
{
    return (ptl_cl_vector){x->offset, x->row_stride, x->memory != NULL};
}

int ptl_cl_vector_width_of(const ptl_matrix *x, int rows, int cols)
{
    if (rows == 0)
        return 8;
    const int64_t strides = x->batch_strides[0] | x->batch_strides[1] | x->row_stride | cols;
    if (x->col_stride != 1)
        return 1;
    return ptl_cl_aligned_width(x->memory, x->dtype, x->offset, (uint64_t)strides, 8);
}

bool ptl_cl_rows_suit_tma(const ptl_matrix *x, int rows, int cols)
{
    return rows > 0 && x->row_stride >= cols && x->row_stride < INT64_C(1) << 39;
}

static int logits_of(const ptl_attention *problem)
{
    if (problem->softcap != 0)
        return PTL_CL_CAPPED_LOGITS;
    const bool adds_mask = problem->mask.memory && problem->mask.dtype != PORTILE_BOOL;
    const bool is_ordinary = problem->scale > 0x1p-64f && problem->scale < 0x1p64f;
    return adds_mask || !is_ordinary ? PTL_CL_SCALED_LOGITS : PTL_CL_RAW_LOGITS;
}

/* A sequence's queries, or their mean if they are packed. */
static int64_t tokens_of(const ptl_attention *problem)
{
    return ptl_ceil_div(problem->queries,
                        problem->query_starts.memory ? ptl_max(problem->sequences, 1) : 1);
}

/* The heads that may share a tile. */
static int64_t sharers_of(const ptl_attention *problem)
{
    return problem->pattern && problem->pattern->heads > 1 ? 1 : problem->group;
}

static bool has_few_rows(const ptl_attention *problem)
{
    /* A low mean may hide a prompt among sequences that decode. */
    if (problem->query_starts.memory && problem->queries - problem->sequences > HIDDEN_PROMPT)
        return false;
    const int64_t tokens = tokens_of(problem);
    return tokens <= FEW_TOKENS || sharers_of(problem) <= FEW_ROWS / tokens;
}

ptl_cl_attention_traits ptl_cl_attention_traits_of(const ptl_attention *problem)
{
    return (ptl_cl_attention_traits){
        .dtype = problem->q.dtype,
        .out_dtype = problem->out.dtype,
        .mask_dtype = problem->mask.dtype,
        .width = problem->width,
        .cols = problem->cols,
        .vector_width = (int)ptl_min(
            ptl_min(ptl_cl_vector_width_of(&problem->q, problem->queries, problem->width),
                    ptl_cl_vector_width_of(&problem->k, problem->keys, problem->width)),
            ptl_min(ptl_cl_vector_width_of(&problem->v, problem->keys, problem->cols),
                    ptl_cl_vector_width_of(&problem->out, problem->queries, problem->cols))),
        .logits = logits_of(problem),
        .block = problem->pattern ? problem->pattern->block : 0,
        .is_paged = problem->page_table.memory != NULL,
        .has_few_rows = has_few_rows(problem),
        .suits_tma = ptl_cl_rows_suit_tma(&problem->q, problem->queries, problem->width) &&
                     ptl_cl_rows_suit_tma(&problem->k, problem->keys, problem->width) &&
                     ptl_cl_rows_suit_tma(&problem->v, problem->keys, problem->cols)};
}

static ptl_cl_attention describe(const ptl_attention *problem)
{
    const ptl_pattern *pattern = problem->pattern;
    return (ptl_cl_attention){
        .q = ptl_cl_describe_heads(&problem->q),
        .k = ptl_cl_describe_heads(&problem->k),
        .v = ptl_cl_describe_heads(&problem->v),
        .out = ptl_cl_describe_heads(&problem->out),
        .lse = ptl_cl_describe_heads(&problem->lse),
        .mask = ptl_cl_describe_heads(&problem->mask),
        .sinks = describe_vector(&problem->sinks),
        .key_lengths = describe_vector(&problem->key_lengths),
        .query_starts = describe_vector(&problem->query_starts),
        .key_starts = describe_vector(&problem->key_starts),
        .page_table = describe_vector(&problem->page_table),
        .page_stride = problem->page_table.col_stride,
        .pages = problem->pages,
        .group = problem->group,
        .queries = problem->queries,
        .keys = problem->keys,
        .width = problem->width,
        .cols = problem->cols,
        .packed_sequences = problem->query_starts.memory ? (int)problem->sequences : 0,
        .page_size = (int)ptl_max(problem->page_size, 1),
        .lowest = problem->lowest,
        .highest = problem->highest,
        .block = pattern ? pattern->block : 0,
        .lines = pattern ? (int)pattern->lines : 0,
        .layout_heads = pattern ? (int)pattern->heads : 0,
        .out_dtype = problem->out.dtype,
        .sinks_dtype = problem->sinks.dtype,
        .has_lse = problem->lse.memory != NULL,
        .mask_vector_width =
            problem->mask.memory ? ptl_cl_vector_width_of(&problem->mask, 1, 0) : 0,
        .scale = problem->scale,
        .softcap = problem->softcap};
}

static void cut_into_tiles(const ptl_attention *problem, const ptl_cl_attention_config *config,
                           ptl_cl_attention *p)
{
    /* Heads share a tile where one head's tokens would leave it part empty. TMA can't gather them.
     */
    const bool packs = config->unit != PTL_CL_WGMMA && tokens_of(problem) < config->rows;
    p->pack_group = packs ? sharers_of(problem) : 1;
    p->group_packs = ptl_ceil_div(p->pack_group, config->rows);
    p->pack_heads = (int)ptl_ceil_div(p->pack_group, p->group_packs);
    p->tile_tokens = config->rows / p->pack_heads;
    p->tiles = (int)ptl_ceil_div(p->queries, p->tile_tokens);
    if (p->query_starts.exists)
        p->tiles = p->queries / p->tile_tokens + p->packed_sequences + 2;
    if (p->block) {
        while (p->block % p->tile_tokens != 0)
            p->tile_tokens--;
        p->tiles = p->lines * (int)ptl_ceil_div(ptl_min(p->block, p->queries), p->tile_tokens);
    }
    p->packs = problem->heads / p->pack_group * p->group_packs;
    p->units = p->packs * (p->query_starts.exists ? 1 : problem->sequences);
    p->step_keys = config->keys;
    p->tile_cols = config->cols;
    p->col_parts = (int)ptl_max(ptl_ceil_div(p->cols, config->cols), 1);
}

/* Steps, as far as the host can tell without the tables. */
typedef struct steps {
    double longest; /* in one tile */
    double mean;
} steps;

static steps estimate_steps(const ptl_attention *problem, const ptl_cl_attention *p)
{
    int64_t keys = ptl_min(p->keys, (int64_t)p->highest - p->lowest + p->tile_tokens);
    const bool is_shifted = p->key_lengths.exists || p->query_starts.exists;
    if (!is_shifted)
        keys = ptl_min(keys, (int64_t)p->queries + p->highest);
    const int64_t sharers = p->key_starts.exists ? ptl_max(problem->sequences, 1) : 1;
    keys = ptl_min(keys, PACKED_SPREAD * ptl_ceil_div(p->keys, sharers));
    const ptl_pattern *pattern = problem->pattern;
    const int span = pattern ? (int)ptl_min(pattern->block, p->step_keys) : p->step_keys;
    const double longest = (double)ptl_ceil_div(ptl_max(keys, 1), span);
    if (pattern) {
        const double each = (double)pattern->block / span;
        const double mean = (double)pattern->count / (double)(pattern->heads * pattern->lines);
        return (steps){fmin(each * fmax((double)pattern->longest_line, 1), longest),
                       fmin(each * fmax(mean, 1), longest)};
    }
    /* Causal tiles grow from nothing, and sequences in one batch differ. */
    const bool is_uneven = is_shifted || (p->highest < p->keys / 2 && p->queries > p->keys / 2);
    const double mean = fmin(longest, (double)ptl_ceil_div(p->keys, sharers * span));
    return (steps){longest, fmax(mean / (is_uneven ? 2 : 1), 1)};
}

/* Rounding errors grow with a running sum, and tensor cores round theirs toward zero. */
static int most_keys_in_a_sum(const ptl_cl_attention_plan *plan)
{
    if (plan->traits.dtype == PORTILE_F32)
        return 1 << 14;
    return plan->traits.dtype == PORTILE_F16 ? 1 << 15 : 1 << 17;
}

/* See ptl_cl_launch. A side of the backward pass has up to twice the products. */
static double step_cost(const ptl_cl_attention_plan *plan)
{
    const ptl_cl_attention_config *config = &plan->config;
    const double on_matrix_units = config->unit == PTL_CL_WGMMA ? 8 : 2;
    const double speed = config->unit == PTL_CL_FMA ? 0.5 : on_matrix_units;
    const double reading = ptl_dtype_size(plan->traits.dtype) * PTL_CL_BYTE_COST / 4;
    const int terms = config->keys * (plan->arguments.width + config->cols);
    return terms * fmax(config->rows / speed, reading) * (plan->visits > 0 ? 2 : 1);
}

/* Keys are split until no task is longer than a work-group's fair share of all the steps. */
static void split_keys(const ptl_cl_device *device, steps estimate, double slots,
                       ptl_cl_attention_plan *plan)
{
    ptl_cl_attention *p = &plan->arguments;
    const bool is_backward = plan->visits > 0;
    const double visits = (double)ptl_max(plan->visits, 1);
    const double tiles = (double)p->units * p->tiles * p->col_parts;
    const double least = (double)LEAST_SPLIT_KEYS / p->step_keys;
    /* A gradient may have twice the error. */
    const double accurate = (1.0 + is_backward) * most_keys_in_a_sum(plan) / p->step_keys;
    const double in_a_slice =
        PTL_CL_SLICE_SECONDS * device->hardware.fma_rate / (slots * step_cost(plan));
    const double most = fmax(fmin(accurate, in_a_slice), least) / visits;
    const double share = fmax(tiles * estimate.mean / slots, least);
    double splits = floor(estimate.longest / share);
    /* Combining takes about as long as so many keys. */
    const int overhead = plan->traits.has_few_rows ? LEAST_SPLIT_KEYS : 4 * LEAST_SPLIT_KEYS;
    if ((estimate.longest - share) * visits * p->step_keys <= overhead)
        splits = 1;
    /* The splits that a short tile doesn't need are still tasks, if empty ones. */
    const bool is_ragged = p->block || p->key_starts.exists;
    if (is_ragged && tiles > slots)
        splits = fmin(splits, p->block ? MOST_SPLITS_OF_A_BUSY_LAYOUT : 1);
    p->split_steps = (int)fmax(splits < 2 ? most : fmin(is_ragged ? share : least, most), 1);
    splits = fmin(fmax(splits, ceil(estimate.longest / most)), estimate.longest);
    if (is_backward)
        p->split_steps = 1;
    if (device->forced.splits || device->hardware.is_llvmpipe) {
        splits = device->hardware.is_llvmpipe ? estimate.longest : device->forced.splits;
        p->split_steps = 1;
    }

    p->partials_offset = is_backward
                             ? plan->reserved_words
                             : ptl_cl_bounds_words(p->query_starts.exists, p->packed_sequences);
    const int64_t task_floats =
        (int64_t)p->tile_tokens * p->pack_heads *
        (is_backward ? 2 * p->tile_cols : PTL_CL_PARTIAL_FLOATS(p->tile_cols));
    /* The kernels count a round's rows in 32 bits. */
    const int64_t room = ptl_min(device->workspace_limit / 4 - p->partials_offset, INT32_MAX);
    p->splits = (int)ptl_max(ptl_min((int64_t)splits, room / task_floats), 1);
    plan->task_steps = visits * ceil(estimate.longest / p->splits);
    plan->tasks = p->units * p->tiles * p->col_parts * p->splits;
    const int64_t fitting = p->splits > 1 ? room / task_floats / p->splits * p->splits : INT32_MAX;
    plan->round_tasks = ptl_min(plan->tasks, fitting);
    plan->workspace_bytes =
        4 * (p->partials_offset + (p->splits > 1 ? plan->round_tasks * task_floats : 0));
}

void ptl_cl_plan_attention(const ptl_cl_device *device, const ptl_attention *problem,
                           ptl_cl_attention_plan *plan)
{
    const ptl_cl_attention_config *config = &plan->config;
    ptl_cl_attention *p = &plan->arguments;
    *p = describe(problem);
    cut_into_tiles(problem, config, p);
    const steps estimate = estimate_steps(problem, p);
    const double slots = (double)device->hardware.info.compute_units * config->occupancy;
    split_keys(device, estimate, slots, plan);

    /* Where tiles differ, the fewest units that keep the device busy for as long as the longest
     * takes. Those that run together then share the cache best. */
    const double enough = estimate.mean < estimate.longest
                              ? slots * estimate.longest / (estimate.mean * p->tiles)
                              : 1;
    p->section_units = (int64_t)fmin(ceil(enough), (double)p->units);
    plan->task_cost = plan->task_steps * step_cost(plan);
}
