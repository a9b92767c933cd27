#include "passes.h"

#include "cl/runtime/backlog.h"
#include "cl/runtime/call.h"

#include <math.h>

enum {
    PACKED_SPREAD = 8,      /* the longest packed sequence is seldom more times the mean */
    LEAST_SPLIT_KEYS = 256, /* fewer would cost more in partial results than they save */
    MOST_SPLITS_OF_A_BUSY_LAYOUT = 4,
    WAVES_OF_SHORT_TASKS = 32, /* in a launch, so that uneven ones even out */
    LEAST_SPLITS_OF_A_LONG_SEQUENCE = 4
};

/* A tile's steps, as far as the host can tell without the tables. */
typedef struct steps {
    double longest; /* no tile has more */
    double likely;  /* a guess at the most, on which only the speed depends */
    double mean;
} steps;

static steps estimate_steps(const ptl_attention *problem, const ptl_cl_attention *p,
                            int64_t sequences)
{
    int64_t keys = ptl_min(p->keys, (int64_t)p->highest - p->lowest + p->tile_tokens);
    const bool is_shifted = p->key_lengths.exists || p->query_starts.exists || p->key_starts.exists;
    if (!is_shifted)
        keys = ptl_min(keys, (int64_t)p->queries + p->highest);
    if (p->short_keys && !p->takes_long)
        keys = ptl_min(keys, p->short_keys);
    const ptl_pattern *pattern = problem->pattern;
    const int span = pattern ? (int)ptl_min(pattern->block, p->step_keys) : p->step_keys;
    const double longest = (double)ptl_ceil_div(ptl_max(keys, 1), span);
    if (pattern) {
        const double each = (double)pattern->block / span;
        const double mean = (double)pattern->count / (double)(pattern->heads * pattern->lines);
        const double in_a_line = fmin(each * fmax((double)pattern->longest_line, 1), longest);
        return (steps){in_a_line, in_a_line, fmin(each * fmax(mean, 1), longest)};
    }
    const int64_t own_keys =
        ptl_max(ptl_ceil_div(p->keys, p->key_starts.exists ? ptl_max(sequences, 1) : 1), 1);
    const double likely = fmin(longest, (double)ptl_ceil_div(PACKED_SPREAD * own_keys, span));
    const double mean = fmin(longest, (double)ptl_ceil_div(own_keys, span));
    /* Causal tiles grow from nothing, and sequences in one batch differ. */
    const bool is_uneven = is_shifted || (p->highest < p->keys / 2 && p->queries > p->keys / 2);
    return (steps){longest, likely, fmax(mean / (is_uneven ? 2 : 1), 1)};
}

/* Rounding errors grow with a running sum, and tensor cores round theirs toward zero. */
static int most_keys_in_a_sum(const ptl_cl_attention_plan *plan)
{
    if (plan->traits.dtype == PORTILE_F32)
        return 1 << 14;
    return plan->traits.dtype == PORTILE_F16 ? 1 << 15 : 1 << 17;
}

/* See ptl_cl_launch. A side of the backward pass has up to twice the products. */
static double step_cost(const ptl_cl_attention_plan *plan, const ptl_cl_attention *p)
{
    const ptl_cl_attention_config *config = &plan->config;
    const double on_matrix_units = config->unit == PTL_CL_WGMMA ? 8 : 2;
    const double speed = config->unit == PTL_CL_FMA ? 0.5 : on_matrix_units;
    const double reading = ptl_dtype_size(plan->traits.dtype) * PTL_CL_BYTE_COST / 4;
    const int terms = config->keys * (p->width + config->cols);
    return terms * fmax(config->rows / speed, reading) * (plan->visits > 0 ? 2 : 1);
}

static double count_slots(const ptl_cl_device *device, const ptl_cl_attention_plan *plan)
{
    return (double)device->hardware.info.compute_units * plan->config.occupancy;
}

/* Of one visit, if so many waves of tasks are to fit a slice. */
static double most_steps(const ptl_cl_device *device, const ptl_cl_attention_plan *plan,
                         const ptl_cl_attention *p, int waves)
{
    /* A gradient may have twice the error. */
    const double accurate = (1.0 + (plan->visits > 0)) * most_keys_in_a_sum(plan) / p->step_keys;
    const double in_a_slice = PTL_CL_SLICE_SECONDS * device->hardware.fma_rate /
                              (waves * count_slots(device, plan) * step_cost(plan, p));
    return fmax(fmin(accurate, in_a_slice), (double)LEAST_SPLIT_KEYS / p->step_keys) /
           (double)ptl_max(plan->visits, 1);
}

/* The most keys of a sequence in the first pass, or 0 if one pass serves. */
static int find_short_keys(const ptl_cl_device *device, const ptl_attention *problem,
                           const ptl_cl_attention_plan *plan, const ptl_cl_attention *p)
{
    if (!p->key_starts.exists || problem->sequences <= 1 || device->hardware.is_llvmpipe)
        return 0;
    const steps estimate = estimate_steps(problem, p, problem->sequences);
    const double cheap = most_steps(device, plan, p, WAVES_OF_SHORT_TASKS);
    const double wanted = device->forced.splits ? estimate.mean : fmax(estimate.likely, cheap);
    const double taken = fmax(floor(fmin(wanted, most_steps(device, plan, p, 1))), 1);
    return taken < estimate.longest ? (int)taken * p->step_keys : 0;
}

/* Keys are split until no task is longer than a work-group's fair share of all the steps. Sets
 * split_steps, and returns the splits that the work space should hold. */
static double choose_splits(const ptl_cl_device *device, const ptl_cl_attention_plan *plan,
                            steps estimate, ptl_cl_attention *p)
{
    const double slots = count_slots(device, plan), visits = (double)ptl_max(plan->visits, 1);
    const double tiles = (double)p->units * p->tiles * p->col_parts;
    const double least = (double)LEAST_SPLIT_KEYS / p->step_keys;
    const double most = most_steps(device, plan, p, 1);
    const double share = fmax(tiles * estimate.mean / slots, least);
    double splits = floor(estimate.likely / share);
    /* Combining takes about as long as so many keys. */
    const int overhead = plan->traits.has_few_rows ? LEAST_SPLIT_KEYS : 4 * LEAST_SPLIT_KEYS;
    if ((estimate.likely - share) * visits * p->step_keys <= overhead)
        splits = 1;
    /* The splits that a short tile doesn't need are still tasks, if empty ones. */
    const bool is_ragged = p->block || p->key_starts.exists;
    if (is_ragged && tiles > slots)
        splits = fmin(splits, p->block ? MOST_SPLITS_OF_A_BUSY_LAYOUT : 1);
    double split_steps = splits < 2 ? most : fmin(is_ragged ? share : least, most);
    /* Or a launch might have too few tasks that aren't empty. */
    if (p->takes_long) {
        const double shortest = (double)p->short_keys / p->step_keys;
        split_steps = fmin(split_steps, fmax(shortest / LEAST_SPLITS_OF_A_LONG_SEQUENCE, least));
    }
    const bool is_forced = device->forced.splits || device->hardware.is_llvmpipe;
    p->split_steps = plan->visits > 0 || is_forced ? 1 : (int)fmax(split_steps, 1);
    if (is_forced)
        return device->hardware.is_llvmpipe ? estimate.longest : device->forced.splits;
    return fmin(fmax(splits, ceil(estimate.longest / most)), estimate.longest);
}

/* Completes a pass over at most so many sequences, and returns its bytes of work space. */
static int64_t split_keys(const ptl_cl_device *device, const ptl_attention *problem,
                          const ptl_cl_attention_plan *plan, int64_t sequences,
                          ptl_cl_attention_pass *pass)
{
    ptl_cl_attention *p = &pass->arguments;
    const bool is_backward = plan->visits > 0;
    const steps estimate = estimate_steps(problem, p, sequences);
    const double splits = choose_splits(device, plan, estimate, p);
    p->partials_offset = is_backward
                             ? plan->reserved_words
                             : ptl_cl_sequence_words(p->query_starts.exists, p->packed_sequences);
    const int64_t task_floats =
        (int64_t)p->tile_tokens * p->pack_heads *
        (is_backward ? 2 * p->tile_cols : PTL_CL_PARTIAL_FLOATS(p->tile_cols));
    /* The kernels count a round's rows in 32 bits. */
    const int64_t room = ptl_min(device->workspace_limit / 4 - p->partials_offset, INT32_MAX);
    p->splits = (int)ptl_max(ptl_min((int64_t)splits, room / task_floats), 1);
    /* Splits are of equal length, so the last ones might get no steps. */
    if (!device->forced.splits)
        p->splits = (int)ceil(estimate.longest / ceil(estimate.longest / p->splits));
    pass->task_steps =
        (double)ptl_max(plan->visits, 1) *
        fmax(ceil(estimate.longest / p->splits), fmin(p->split_steps, estimate.longest));
    /* A CPU has no watchdog, and would take as long over the empty launches as over the work. */
    const bool is_sliced = !(p->takes_long && plan->traits.suits_cpu_loop);
    pass->task_cost = is_sliced ? pass->task_steps * step_cost(plan, p) : 0;
    pass->tasks = p->units * p->tiles * p->col_parts * p->splits;
    const int64_t fitting = p->splits > 1 ? room / task_floats / p->splits * p->splits : INT32_MAX;
    pass->round_tasks = ptl_min(pass->tasks, fitting);

    /* Where tiles differ, the fewest units that keep the device busy for as long as the longest
     * takes. Those that run together then share the cache best. */
    const double enough =
        estimate.mean < estimate.likely
            ? count_slots(device, plan) * estimate.likely / (estimate.mean * p->tiles)
            : 1;
    p->section_units = (int64_t)fmin(ceil(enough), (double)p->units);
    return 4 * (p->partials_offset + (p->splits > 1 ? pass->round_tasks * task_floats : 0));
}

/* Each long sequence has more than short_keys, which limits their number. */
static ptl_cl_attention for_long_sequences(ptl_cl_attention p, int sequences)
{
    p.takes_long = true;
    if (p.query_starts.exists)
        p.tiles = (int)ptl_min(p.queries / p.tile_tokens + sequences, p.queries);
    else
        p.units = p.packs * sequences;
    return p;
}

void ptl_cl_plan_attention(const ptl_cl_device *device, const ptl_attention *problem,
                           ptl_cl_attention_plan *plan)
{
    ptl_cl_attention p = ptl_cl_describe_attention(problem, &plan->config);
    p.short_keys = find_short_keys(device, problem, plan, &p);
    plan->passes[0] = (ptl_cl_attention_pass){.arguments = p};
    plan->passes[1] = (ptl_cl_attention_pass){0};
    plan->workspace_bytes = split_keys(device, problem, plan, problem->sequences, &plan->passes[0]);
    if (!p.short_keys || p.queries == 0)
        return;
    const int sequences = (int)ptl_min(p.keys / (p.short_keys + 1), problem->sequences);
    plan->passes[1].arguments = for_long_sequences(p, sequences);
    const int64_t bytes = split_keys(device, problem, plan, sequences, &plan->passes[1]);
    plan->workspace_bytes = ptl_max(plan->workspace_bytes, bytes);
}
