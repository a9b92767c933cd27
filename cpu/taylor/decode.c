#include "cpu/taylor/decode.h"

#include "cpu/taylor/doubt.h"
#include "cpu/taylor/features.h"
#include "cpu/taylor/keys.h"
#include "cpu/taylor/traces.h"

enum { MOST_TOKENS = 16, STEP = PTL_CPU_TAYLOR_SHORT_STEP };

/* Each array has a row for each token. The queries are those of all sharers. */
typedef struct decoding {
    const ptl_cpu_taylor_work *work;
    ptl_cpu_taylor_state state;
    int queries, keys;
    float *q, *query_factors, *key_factors;
    float *numerators; /* with the stride of the block's values */
    float denominators[MOST_TOKENS];
} decoding;

bool ptl_cpu_taylor_is_decoding(const ptl_taylor *problem)
{
    return problem->state.memory && (problem->state.col_stride == 1 || problem->cols <= 1) &&
           problem->sharers * problem->queries <= MOST_TOKENS - problem->keys;
}

static void make_factors(const float *x, int tokens, int width, float scale,
                         float *restrict factors)
{
    for (int t = 0; t < tokens; t++) {
        *factors++ = 1;
        for (int i = 0; i < width; i++)
            *factors++ = scale * x[t * width + i];
    }
}

static void make_features(const ptl_cpu_taylor_step *step, const float *factors, float *restrict to)
{
    for (const ptl_cpu_taylor_run *run = step->run; run < step->run + step->runs; run++) {
        const float factor = factors[run->factor];
        for (int i = 0; i < run->count; i++)
            *to++ = factor * factors[run->first_other + i];
    }
}

static void answer_step(decoding *d, const ptl_cpu_taylor_step *step, const float *rows,
                        const float *lasts)
{
    const ptl_cpu_taylor_work *work = d->work;
    const ptl_cpu_taylor_kernels *kernels = work->shape->unit->taylor;
    for (int t = 0; t < d->queries; t++) {
        float *features = work->features + t * STEP;
        make_features(step, d->query_factors + t * (work->shape->width + 1), features);
        ptl_cpu_taylor_halve_squares(step, features, 1, 1, 0);
        kernels->add_weighted_rows(rows, d->state.values.row_stride, step->count, features,
                                   work->cols, d->numerators + t * work->block.value_stride);
    }
    kernels->add_row_dots(work->features, STEP, d->queries, lasts, step->count, d->denominators);
}

static void add_step(const decoding *d, const ptl_cpu_taylor_step *step, float *rows,
                     float *restrict lasts)
{
    const ptl_cpu_taylor_work *work = d->work;
    const ptl_cpu_taylor_block *block = &work->block;
    for (int t = 0; t < d->keys; t++) {
        if (block->weights[t] == 0)
            continue;
        make_features(step, d->key_factors + t * (work->shape->width + 1), work->features);
        work->shape->unit->taylor->add_outer_product(rows, d->state.values.row_stride, step->count,
                                                     work->features, work->cols,
                                                     block->values + t * block->value_stride);
        for (int i = 0; i < step->count; i++)
            lasts[i] += work->features[i];
    }
}

static void pass_over_state(decoding *d, bool writes_lasts)
{
    const int64_t stride = d->state.values.row_stride;
    float lasts[STEP] = {0};
    ptl_cpu_taylor_step step;
    ptl_cpu_taylor_begin_steps(&step, d->work->shape);
    while (ptl_cpu_taylor_take_step(&step, STEP)) {
        float *rows = (float *)d->state.values.data + step.first * stride;
        float *column = (float *)d->state.lasts.data + step.first * stride;
        for (int i = 0; i < step.count; i++)
            lasts[i] = column[i * stride];
        if (!d->state.is_empty)
            answer_step(d, &step, rows, lasts);
        add_step(d, &step, rows, lasts);
        for (int i = 0; writes_lasts && i < step.count; i++)
            column[i * stride] = lasts[i];
    }
}

/* What doubts depend on, from before the keys are added. */
typedef struct summary {
    bool may_raise_doubts;
    float key_squares[PTL_TAYLOR_MAX_WIDTH + 1];
    float plain_sums[PTL_CPU_TAYLOR_MAX_TILE_COLS];
    bool has_large_queries;
    ptl_taylor_sizes sizes; /* only then */
} summary;

static bool has_large_queries(const decoding *d)
{
    const int count = d->work->shape->width + 1;
    bool has_any = false;
    for (const float *y = d->query_factors; y < d->query_factors + d->queries * count; y += count) {
        float squares = 0;
        for (int i = 0; i < count; i++)
            squares += y[i] * y[i];
        has_any |= ptl_taylor_is_large(squares);
    }
    return has_any;
}

static bool has_underflow(const decoding *d, const summary *before, int query)
{
    const int width = d->work->shape->width;
    ptl_taylor_sizes sizes = before->sizes;
    for (int i = 1; i <= width; i++)
        sizes.factors = ptl_taylor_widen(sizes.factors, d->query_factors[query * (width + 1) + i]);
    sizes.denominator = d->denominators[query];
    return ptl_taylor_keys_underflow(&sizes);
}

static float risk_of(const decoding *d, const summary *before, int query)
{
    const ptl_cpu_taylor_work *work = d->work;
    const float *factors = d->query_factors + query * (work->shape->width + 1);
    const float *numerators = d->numerators + query * work->block.value_stride;
    float squares = 0;
    float weighted = 0;
    for (int i = 0; i <= work->shape->width; i++) {
        squares += factors[i] * factors[i];
        weighted += factors[i] * factors[i] * before->key_squares[i];
    }
    int overflows = 0;
    for (int c = 0; c < work->cols; c++)
        overflows += (isfinite(before->plain_sums[c]) != 0) & (int)!isfinite(numerators[c]);
    return overflows ? INFINITY : ptl_cpu_taylor_risk(squares, weighted, d->denominators[query]);
}

static void add_own_keys(decoding *d, int query, int seen, float scale)
{
    const ptl_cpu_taylor_work *work = d->work;
    const ptl_cpu_taylor_block *block = &work->block;
    const int width = work->shape->width;
    float weights[MOST_TOKENS];
    for (int t = 0; t < seen; t++) {
        float dot = 0;
        for (int i = 0; i < width; i++)
            dot += d->q[query * width + i] * block->x[t * width + i];
        const float s = scale * dot;
        weights[t] = block->weights[t] != 0 ? 1 + s * (1 + s / 2) : 0;
        d->denominators[query] += weights[t];
    }
    work->shape->unit->taylor->add_weighted_rows(block->values, block->value_stride, seen, weights,
                                                 work->cols,
                                                 d->numerators + query * block->value_stride);
}

/* The keys of the state are gone, so a doubtful row is NaN. So is one whose query isn't finite. */
static void finish_query(decoding *d, const ptl_cpu_taylor_keys *keys, const summary *before,
                         int query)
{
    const ptl_taylor *problem = keys->problem;
    const ptl_cpu_taylor_work *work = d->work;
    const int row = query % (int)problem->queries;
    const float risk = before->may_raise_doubts ? risk_of(d, before, query) : 0;
    if (d->keys > 0)
        add_own_keys(d, query, problem->is_causal ? row + 1 : d->keys, problem->scale);
    const float denominator = d->denominators[query];
    const bool is_doubtful =
        ptl_cpu_taylor_is_too_risky(risk, denominator,
                                    ptl_taylor_most_cancellation(problem->out.dtype)) ||
        (before->has_large_queries && has_underflow(d, before, query));
    const float inverse =
        is_doubtful ? NAN : ptl_cpu_taylor_inverse(denominator, problem->key_mask.memory ? 0 : NAN);
    const ptl_cpu_view out = ptl_cpu_taylor_view(
        &problem->batch, &problem->out, keys->matrix + query / (int)problem->queries, keys->col);
    const ptl_cpu_view to = ptl_cpu_view_from(&out, row, 0);
    work->shape->unit->epilogue(d->numerators + query * work->block.value_stride, 0, 1, work->cols,
                                (ptl_cpu_scale){inverse, 0}, &to);
}

static void load_queries(const decoding *d, const ptl_cpu_taylor_keys *keys)
{
    const ptl_taylor *problem = keys->problem;
    const int rows = (int)problem->queries;
    for (int first = 0; problem->width > 0 && first < d->queries; first += rows) {
        const ptl_cpu_view q =
            ptl_cpu_taylor_view(&problem->batch, &problem->q, keys->matrix + first / rows, 0);
        d->work->shape->unit->pack(&q, rows, problem->width, d->q + first * problem->width,
                                   problem->width);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter)
void ptl_cpu_taylor_decode(ptl_cpu_taylor_task *task, float *no_state)
{
    (void)no_state;
    const ptl_taylor *problem = task->call;
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const bool has_keys = ptl_cpu_taylor_load_keys(&keys, 0, work);
    decoding d = {.work = work,
                  .state = ptl_cpu_taylor_given_state(&keys),
                  .queries = (int)(problem->sharers * problem->queries),
                  .keys = has_keys ? (int)problem->keys : 0,
                  .q = work->lanes.x,
                  .query_factors = work->lanes.factors,
                  .key_factors = work->spare_x,
                  .numerators = work->spare_values};
    load_queries(&d, &keys);
    make_factors(d.q, d.queries, problem->width, problem->scale, d.query_factors);
    make_factors(work->block.x, d.keys, problem->width, 1, d.key_factors);
    ptl_cpu_taylor_fill(d.numerators, d.queries * work->block.value_stride, 0);

    summary before;
    before.may_raise_doubts = ptl_cpu_taylor_read_key_squares(&d.state, problem->width,
                                                              problem->scale, before.key_squares);
    before.has_large_queries = before.may_raise_doubts && has_large_queries(&d);
    if (before.has_large_queries)
        before.sizes = ptl_cpu_taylor_measure(&d.state, problem->width, work->cols);
    memcpy(before.plain_sums, d.state.values.data, (size_t)work->cols * sizeof(float));
    pass_over_state(&d, has_keys && ptl_cpu_taylor_is_last_tile(&keys, work));
    if (has_keys)
        ptl_cpu_taylor_leave_traces(&keys, work);
    for (int query = 0; query < d.queries; query++)
        finish_query(&d, &keys, &before, query);
}
