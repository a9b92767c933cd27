#include "plan.h"

#include "cl/runtime/call.h"
#include "cl/runtime/matrices.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEW_ROWS = 64,
    FEW_TOKENS = 16,
    LEAST_SPLIT_KEYS = 256, /* fewer would cost more in partial results than they save */
    MOST_SPLITS_OF_A_BUSY_LAYOUT = 4
};

static ptl_cl_heads describe_heads(const ptl_matrix *x)
{
    return (ptl_cl_heads){x->offset, x->batch_strides[0], x->batch_strides[1], x->row_stride,
                          x->col_stride};
}

static ptl_cl_vector describe_vector(const ptl_matrix *x)
{
    return (ptl_cl_vector){x->offset, x->row_stride, x->memory != NULL};
}

static int vector_width_of(const ptl_matrix *x, int rows, int cols)
{
    if (rows == 0)
        return 8;
    const int64_t strides = x->batch_strides[0] | x->batch_strides[1] | x->row_stride | cols;
    if (x->col_stride != 1)
        return 1;
    return ptl_cl_aligned_width(x->memory, x->dtype, x->offset, (uint64_t)strides, 8);
}

/* A single row has no stride. */
static bool suits_tma(const ptl_matrix *x, int rows, int cols)
{
    return rows > 1 && x->row_stride >= cols && x->row_stride < INT64_C(1) << 39;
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

ptl_cl_attention_traits ptl_cl_attention_traits_of(const ptl_attention *problem)
{
    const int64_t tokens = tokens_of(problem);
    return (ptl_cl_attention_traits){
        .dtype = problem->q.dtype,
        .out_dtype = problem->out.dtype,
        .mask_dtype = problem->mask.dtype,
        .width = problem->width,
        .cols = problem->cols,
        .vector_width =
            (int)ptl_min(ptl_min(vector_width_of(&problem->q, problem->queries, problem->width),
                                 vector_width_of(&problem->k, problem->keys, problem->width)),
                         ptl_min(vector_width_of(&problem->v, problem->keys, problem->cols),
                                 vector_width_of(&problem->out, problem->queries, problem->cols))),
        .logits = logits_of(problem),
        .block = problem->pattern ? problem->pattern->block : 0,
        .is_paged = problem->page_table.memory != NULL,
        .has_few_rows = tokens <= FEW_TOKENS || sharers_of(problem) <= FEW_ROWS / tokens,
        .suits_tma = suits_tma(&problem->q, problem->queries, problem->width) &&
                     suits_tma(&problem->k, problem->keys, problem->width) &&
                     suits_tma(&problem->v, problem->keys, problem->cols)};
}

static ptl_cl_attention describe(const ptl_attention *problem)
{
    const ptl_pattern *pattern = problem->pattern;
    return (ptl_cl_attention){
        .q = describe_heads(&problem->q),
        .k = describe_heads(&problem->k),
        .v = describe_heads(&problem->v),
        .out = describe_heads(&problem->out),
        .lse = describe_heads(&problem->lse),
        .mask = describe_heads(&problem->mask),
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
        .page_size = problem->page_size,
        .lowest = problem->lowest,
        .highest = problem->highest,
        .block = pattern ? pattern->block : 0,
        .lines = pattern ? (int)pattern->lines : 0,
        .layout_heads = pattern ? (int)pattern->heads : 0,
        .out_dtype = problem->out.dtype,
        .sinks_dtype = problem->sinks.dtype,
        .has_lse = problem->lse.memory != NULL,
        .mask_vector_width = problem->mask.memory ? vector_width_of(&problem->mask, 1, 0) : 0,
        .scale = problem->scale,
        .softcap = problem->softcap};
}

static void cut_into_tiles(const ptl_attention *problem, const ptl_cl_attention_config *config,
                           ptl_cl_attention *p)
{
    /* Heads share a tile where one head's tokens would leave it part empty. TMA can't gather them.
     */
    p->pack_heads = 1;
    if (config->unit != PTL_CL_WGMMA && tokens_of(problem) < config->rows)
        p->pack_heads = (int)ptl_min(sharers_of(problem), config->rows);
    while (problem->group % p->pack_heads != 0)
        p->pack_heads--;
    p->tile_tokens = config->rows / p->pack_heads;
    p->tiles = (int)ptl_ceil_div(p->queries, p->tile_tokens);
    if (p->query_starts.exists)
        p->tiles = p->queries / p->tile_tokens + p->packed_sequences + 2;
    if (p->block) {
        while (p->block % p->tile_tokens != 0)
            p->tile_tokens--;
        p->tiles = p->lines * (int)ptl_ceil_div(ptl_min(p->block, p->queries), p->tile_tokens);
    }
    p->packs = problem->heads / p->pack_heads;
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
    const double sharers = p->key_starts.exists ? fmax(p->packed_sequences, 1) : 1;
    return (steps){longest, fmax(fmin(longest, p->keys / sharers / span) / (is_uneven ? 2 : 1), 1)};
}

/* Rounding errors grow with a running sum, and tensor cores round theirs toward zero. */
static int most_keys_in_a_sum(const ptl_cl_attention_plan *plan)
{
    if (plan->traits.dtype == PORTILE_F32)
        return 1 << 14;
    return plan->traits.dtype == PORTILE_F16 ? 1 << 15 : 1 << 17;
}

/* Keys are split until no task is longer than a work-group's fair share of all the steps. */
static void split_keys(const ptl_cl_device *device, steps estimate, double slots,
                       ptl_cl_attention_plan *plan)
{
    ptl_cl_attention *p = &plan->arguments;
    const double tiles = (double)p->units * p->tiles * p->col_parts;
    const double least = (double)LEAST_SPLIT_KEYS / p->step_keys;
    const double most = (double)most_keys_in_a_sum(plan) / p->step_keys;
    const double share = fmax(tiles * estimate.mean / slots, least);
    double splits = floor(estimate.longest / share);
    /* Combining takes about as long as so many keys. */
    const int overhead = plan->traits.has_few_rows ? LEAST_SPLIT_KEYS : 4 * LEAST_SPLIT_KEYS;
    if ((estimate.longest - share) * p->step_keys <= overhead)
        splits = 1;
    if (p->block && tiles > slots)
        splits = fmin(splits, MOST_SPLITS_OF_A_BUSY_LAYOUT);
    p->split_steps = (int)(splits < 2 ? most : p->block ? fmin(share, most) : least);
    splits = fmax(splits, ceil(estimate.longest / most));
    if (device->forced.splits || device->hardware.is_llvmpipe) {
        splits = device->hardware.is_llvmpipe ? estimate.longest : device->forced.splits;
        p->split_steps = 1;
    }
    if (getenv("XS")) {
        splits = atoi(getenv("XS"));
        p->split_steps = 1;
    }

    p->partials_offset = p->query_starts.exists ? (p->packed_sequences + 6) / 4 * 4 : 0;
    const int64_t task_floats =
        (int64_t)p->tile_tokens * p->pack_heads * PTL_CL_PARTIAL_FLOATS(p->tile_cols);
    /* The kernels count a round's rows in 32 bits. */
    const int64_t room = ptl_min(device->workspace_limit / 4 - p->partials_offset, INT32_MAX);
    p->splits = (int)ptl_max(ptl_min((int64_t)splits, room / task_floats), 1);
    plan->task_steps = ceil(estimate.longest / p->splits);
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
    if (getenv("XU"))
        p->section_units = ptl_min(atoi(getenv("XU")), p->units);

    const double terms = plan->task_steps * config->keys * (p->width + config->cols);
    const double speed = config->unit == PTL_CL_FMA ? 0.5 : config->unit == PTL_CL_WGMMA ? 8 : 2;
    plan->task_cost = terms * fmax(config->rows / speed,
                                   ptl_dtype_size(plan->traits.dtype) * PTL_CL_BYTE_COST / 4);
}
