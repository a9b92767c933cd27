/* Taylor attention's gradients, in two sweeps. The first sums keys as the forward pass does, and
 * makes d_q and a note on each query. The second sums the queries' features times (g, h), from the
 * last to the first, and makes d_k and d_v. The forward result is never formed: only its dot
 * product with d_out matters, and that follows from the gradient of a quadratic form. */
#include "cpu/operations.h"
#include "cpu/taylor/direct.h"
#include "cpu/taylor/doubt.h"
#include "cpu/taylor/keys.h"
#include "src/core/report.h"

#include <inttypes.h>
#include <math.h>

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    STRIDE = PTL_CPU_TAYLOR_STRIDE,
    MOST_COLS = 1 << 23, /* so that a row's offset in the results fits an int */
    /* A chunk of keys takes its queries in one sum, on one thread. */
    MOST_DIRECT_QUERIES = 64 * CHUNK,
    /* Matrices come in groups, whose inputs may still be in the cache for the second sweep. */
    GROUP_QUERIES = 1 << 12,
    GROUP_MATRICES = 8,
};

/* g = inverse*d_out, and h = -inverse*mean. The inverse is 0 if the query sees no key, and negated
 * if it took the careful path. */
typedef struct note {
    float inverse, mean;
} note;

typedef struct call {
    ptl_taylor_backward problem;
    float most_cancellation;
    int64_t chunks; /* of one sharer's queries */
    /* The group of matrices in hand has a note on each query, and says for each chunk of them
     * whether any took the careful path. */
    int64_t first_tile;
    note *notes;
    bool *has_careful;
} call;

/* One chunk of one sharer's queries. */
typedef struct queries {
    ptl_cpu_range tokens;
    int64_t matrix;
    ptl_cpu_view q, d_out;
    note *notes;
} queries;

static int64_t index_in_group(const ptl_cpu_taylor_task *task, int64_t sharer)
{
    const call *c = task->call;
    return (task->tile - c->first_tile) * c->problem.forward.sharers + sharer;
}

static bool *careful_chunks(const ptl_cpu_taylor_task *task, int64_t sharer)
{
    const call *c = task->call;
    return c->has_careful + index_in_group(task, sharer) * c->chunks;
}

static queries open_queries(const ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk)
{
    const call *c = task->call;
    const ptl_taylor *p = &c->problem.forward;
    const int64_t matrix = task->tile * p->sharers + sharer;
    return (queries){ptl_cpu_taylor_chunk(chunk, p->queries), matrix,
                     ptl_cpu_taylor_view(&p->batch, &p->q, matrix, 0),
                     ptl_cpu_taylor_view(&p->batch, &p->out, matrix, 0),
                     c->notes + index_in_group(task, sharer) * p->queries + chunk * CHUNK};
}

static void clear_gradients(const ptl_cpu_taylor_work *work)
{
    ptl_cpu_taylor_clear_results(work, work->d_by_values, work->shape->width + 1);
    ptl_cpu_taylor_clear_results(work, work->d_by_lasts, work->shape->width + 1);
}

/* ---- The queries' sweep ---- */

typedef struct query_sums {
    float weights[CHUNK], products[CHUNK]; /* of w, and of w*v.d_out */
    bool has_doubts;
    ptl_cpu_taylor_doubts doubts;
} query_sums;

/* A quadratic form is half the dot product of its argument and its gradient. */
static void add_form(const ptl_cpu_taylor_work *work, const float *gradients, float *restrict sums)
{
    const int nr = work->shape->unit->tile.nr;
    const int factors = work->shape->width + 1;
    for (int panel = 0; panel < work->lanes.panels; panel++) {
        const int start = work->lanes.starts[panel];
        const float *y = work->lanes.factors + start * factors;
        /* The first term is the largest, so it comes last. */
        for (int i = factors - 1; i >= 0; i--) {
            for (int lane = 0; lane < nr; lane++)
                sums[start + lane] += y[i * nr + lane] * gradients[i * STRIDE + start + lane] / 2;
        }
    }
}

static void differentiate_state(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                                float scale, query_sums *sums)
{
    float plain_products[CHUNK];
    ptl_cpu_taylor_make_factors(work, scale);
    ptl_cpu_taylor_differentiate_values(work, state, plain_products);
    ptl_cpu_taylor_differentiate_lasts(work, state, work->d_by_lasts);
    add_form(work, work->d_by_values, sums->products);
    add_form(work, work->d_by_lasts, sums->weights);
    ptl_cpu_taylor_assess(work, state, sums->weights, &sums->doubts);
    for (int lane = 0; lane < work->lanes.tokens.count; lane++) {
        if (!isfinite(sums->products[lane]) && isfinite(plain_products[lane]))
            sums->doubts.risks[lane] = INFINITY;
    }
}

/* From a state that was summed here, or else from the caller's and every key. */
static void sum_for_queries(ptl_cpu_taylor_task *task, const ptl_cpu_taylor_keys *keys,
                            int64_t chunk, float *summed, query_sums *sums)
{
    const call *c = task->call;
    const ptl_taylor *p = &c->problem.forward;
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_taylor_state state = ptl_cpu_taylor_seen_state(keys, work->shape, summed);
    clear_gradients(work);
    ptl_cpu_taylor_fill(sums->weights, work->lanes.padded, 0);
    ptl_cpu_taylor_fill(sums->products, work->lanes.padded, 0);
    sums->doubts.are_possible = false;
    if (!state.is_empty)
        differentiate_state(work, &state, p->scale, sums);

    const int64_t seen = p->is_causal ? chunk + 1 : ptl_cpu_taylor_chunks(p->keys);
    for (int64_t other = summed ? seen - p->is_causal : 0; other < seen; other++) {
        if (ptl_cpu_taylor_load_keys(keys, other, work))
            ptl_cpu_taylor_differentiate_queries(work, p->scale, p->is_causal && other == chunk,
                                                 sums->weights, sums->products);
    }
    ptl_cpu_taylor_assess_range(work, &state, sums->weights, sums->products, !summed,
                                &sums->doubts);
    sums->has_doubts =
        ptl_cpu_taylor_find_doubts(work, sums->weights, c->most_cancellation, &sums->doubts);
}

/* Doubtful lanes get NaN. `is_careful` chooses the lanes, or is NULL for all. */
static void store_queries(const ptl_cpu_taylor_task *task, const queries *x, query_sums *sums,
                          const bool *is_careful)
{
    const ptl_taylor_backward *problem = &((const call *)task->call)->problem;
    const ptl_cpu_taylor_work *work = &task->work;
    const int count = x->tokens.count;
    float *inverses = sums->weights;
    float *means = sums->products; /* out.d_out */
    for (int lane = 0; lane < count; lane++) {
        inverses[lane] = sums->has_doubts && sums->doubts.is_doubtful[lane]
                             ? NAN
                             : ptl_cpu_taylor_inverse(sums->weights[lane], 0);
        means[lane] *= inverses[lane];
        if (!is_careful || is_careful[lane])
            x->notes[lane] = (note){is_careful ? -inverses[lane] : inverses[lane], means[lane]};
    }
    const float scale = problem->forward.scale;
    for (int i = 1; i <= work->shape->width; i++) {
        float *restrict by_values = work->d_by_values + i * STRIDE;
        const float *by_lasts = work->d_by_lasts + i * STRIDE;
        for (int lane = 0; lane < count; lane++)
            by_values[lane] = (by_values[lane] - means[lane] * by_lasts[lane]) * inverses[lane];
    }
    const ptl_cpu_view d_q =
        ptl_cpu_taylor_view(&problem->forward.batch, &problem->d_q, x->matrix, 0);
    ptl_cpu_taylor_store_results(work, work->d_by_values + STRIDE, work->shape->width, scale,
                                 is_careful, &d_q);
}

static void answer_queries(ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk, float *summed)
{
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const queries x = open_queries(task, sharer, chunk);
    ptl_cpu_taylor_load_lanes(work, &x.q, x.tokens);
    ptl_cpu_taylor_load_lane_values(work, &x.d_out);

    query_sums sums;
    sum_for_queries(task, &keys, chunk, summed, &sums);
    store_queries(task, &x, &sums, NULL);
    const bool needs_care = sums.has_doubts && summed;
    careful_chunks(task, sharer)[chunk] = needs_care;
    if (!needs_care)
        return;
    query_sums careful;
    ptl_cpu_taylor_keep_lanes(work, sums.doubts.is_doubtful);
    sum_for_queries(task, &keys, chunk, NULL, &careful);
    store_queries(task, &x, &careful, sums.doubts.is_doubtful);
}

/* ---- The keys' sweep. If it is causal, its steps and chunks count from the end. ---- */

typedef enum selection { ALL_QUERIES, USUAL_QUERIES, CAREFUL_QUERIES } selection;

/* Makes a chunk of queries the work's block. False if it has none of those selected. */
static bool load_queries(ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk,
                         selection selected)
{
    const queries x = open_queries(task, sharer, chunk);
    ptl_cpu_taylor_block *block = &task->work.block;
    block->tokens = x.tokens;
    const note *notes = x.notes;
    if (selected == CAREFUL_QUERIES) {
        for (; block->tokens.count > 0 && !(notes->inverse < 0); notes++)
            block->tokens = (ptl_cpu_range){block->tokens.first + 1, block->tokens.count - 1};
        while (block->tokens.count > 0 && !(notes[block->tokens.count - 1].inverse < 0))
            block->tokens.count--;
    }
    for (int t = 0; t < block->tokens.count; t++) {
        const selection kind = notes[t].inverse < 0 ? CAREFUL_QUERIES : USUAL_QUERIES;
        block->weights[t] =
            selected == ALL_QUERIES || selected == kind ? fabsf(notes[t].inverse) : 0;
        block->lasts[t] = -notes[t].mean;
    }
    return ptl_cpu_taylor_load_block(&task->work, &x.q, &x.d_out);
}

static void start_queries(ptl_cpu_taylor_task *task, float *state)
{
    ptl_cpu_taylor_fill(state, task->work.shape->state_floats, 0);
}

/* Makes the block's values g and h. Those may underflow, so the direct sums divide later. */
static void apply_weights(ptl_cpu_taylor_work *work)
{
    ptl_cpu_taylor_block *block = &work->block;
    for (int t = 0; t < block->tokens.count; t++) {
        const float weight = block->weights[t];
        float *row = block->values + t * block->value_stride;
        for (int col = 0; col <= work->cols; col++)
            row[col] *= weight;
        block->lasts[t] *= weight;
    }
}

static void add_queries(ptl_cpu_taylor_task *task, int64_t step, float *state)
{
    const call *c = task->call;
    const ptl_taylor *p = &c->problem.forward;
    const int64_t chunk = p->is_causal ? c->chunks - 1 - step : step % c->chunks;
    const int64_t first = p->is_causal ? 0 : step / c->chunks;
    task->work.cols = (int)p->cols;
    for (int64_t sharer = first; sharer < (p->is_causal ? p->sharers : first + 1); sharer++) {
        if (!load_queries(task, sharer, chunk, USUAL_QUERIES))
            continue;
        apply_weights(&task->work);
        ptl_cpu_taylor_add_block(&task->work, p->scale, state);
    }
}

/* The queries that a state doesn't stand for: all of them if there is none. */
static void meet_queries(ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk, bool has_state)
{
    const call *c = task->call;
    const ptl_taylor *p = &c->problem.forward;
    const bool *has_careful = careful_chunks(task, sharer);
    if (p->is_causal && load_queries(task, sharer, chunk, ALL_QUERIES))
        ptl_cpu_taylor_differentiate_keys(&task->work, p->scale, true);
    for (int64_t other = p->is_causal ? chunk + 1 : 0; other < c->chunks; other++) {
        if (has_state) {
            const bool *next = memchr(has_careful + other, true, (size_t)(c->chunks - other));
            if (!next)
                return;
            other = next - has_careful;
        }
        if (load_queries(task, sharer, other, has_state ? CAREFUL_QUERIES : ALL_QUERIES))
            ptl_cpu_taylor_differentiate_keys(&task->work, p->scale, false);
    }
}

static void store_keys(const ptl_cpu_taylor_task *task, const ptl_cpu_taylor_keys *keys)
{
    const ptl_taylor_backward *problem = &((const call *)task->call)->problem;
    const ptl_taylor *p = &problem->forward;
    const ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_range tokens = work->lanes.tokens;
    float *restrict d_keys = work->d_by_values + STRIDE;
    for (int i = 0; i < p->width; i++) {
        for (int lane = 0; lane < tokens.count; lane++)
            d_keys[i * STRIDE + lane] += p->scale * work->d_by_lasts[(i + 1) * STRIDE + lane];
    }
    for (int lane = 0; lane < tokens.count; lane++) {
        if (ptl_cpu_taylor_has_key(keys, tokens.first + lane))
            continue;
        for (int i = 0; i < p->width; i++)
            d_keys[i * STRIDE + lane] = 0;
        for (int col = 0; col < work->cols; col++)
            work->sums[col * STRIDE + lane] = 0;
    }
    const ptl_cpu_view d_k = ptl_cpu_taylor_view(&p->batch, &problem->d_k, keys->matrix, 0);
    const ptl_cpu_view d_v = ptl_cpu_taylor_view(&p->batch, &problem->d_v, keys->matrix, 0);
    ptl_cpu_taylor_store_results(work, d_keys, p->width, 1, NULL, &d_k);
    ptl_cpu_taylor_store_results(work, work->sums, work->cols, 1, NULL, &d_v);
}

static void answer_keys(ptl_cpu_taylor_task *task, int64_t only_sharer, int64_t step, float *summed)
{
    (void)only_sharer;
    const call *c = task->call;
    const ptl_taylor *p = &c->problem.forward;
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const int64_t chunk = p->is_causal ? c->chunks - 1 - step : step;
    ptl_cpu_taylor_load_lanes(work, &keys.k, ptl_cpu_taylor_chunk(chunk, p->keys));
    ptl_cpu_taylor_load_lane_values(work, &keys.v);
    clear_gradients(work);

    const ptl_cpu_taylor_state state = summed ? ptl_cpu_taylor_state_in(work->shape, summed)
                                              : (ptl_cpu_taylor_state){.is_empty = true};
    if (!state.is_empty) {
        ptl_cpu_taylor_make_factors(work, 1);
        ptl_cpu_taylor_differentiate_values(work, &state, NULL);
        ptl_cpu_taylor_differentiate_lasts(work, &state, work->d_by_values);
    }
    ptl_cpu_taylor_answer(work, &state);
    for (int64_t sharer = 0; sharer < p->sharers; sharer++)
        meet_queries(task, sharer, chunk, summed != NULL);
    store_keys(task, &keys);
}

/* ---- Planning ---- */

enum { QUERIES, KEYS, SWEEPS };

static void describe_sweeps(const call *c, const ptl_cpu_taylor_shape *shape, bool is_summed,
                            ptl_cpu_taylor_sweep sweeps[SWEEPS])
{
    const ptl_taylor *p = &c->problem.forward;
    const int64_t key_chunks = ptl_cpu_taylor_chunks(p->keys);
    sweeps[QUERIES] =
        (ptl_cpu_taylor_sweep){.shape = shape,
                               .call = c,
                               .is_causal = p->is_causal,
                               .steps = is_summed ? key_chunks : 0,
                               .chunks = c->chunks,
                               .sharers = p->sharers,
                               .step_cost = ptl_cpu_taylor_state_cost(shape, p->keys),
                               .chunk_cost = ptl_cpu_taylor_answer_cost(p, shape, is_summed),
                               .start = is_summed ? ptl_cpu_taylor_start_keys : NULL,
                               .add = ptl_cpu_taylor_add_keys,
                               .answer = answer_queries};
    const int64_t sharers_in_step = p->is_causal ? p->sharers : 1;
    const int64_t direct_queries = is_summed ? p->is_causal * CHUNK / 2 : p->queries;
    const double chunk_cost =
        ptl_cpu_taylor_direct_cost(shape, p->keys, (double)(p->sharers * direct_queries)) +
        (is_summed ? ptl_cpu_taylor_state_cost(shape, p->keys) : 0);
    sweeps[KEYS] = (ptl_cpu_taylor_sweep){
        .shape = shape,
        .call = c,
        .is_causal = p->is_causal,
        .steps = is_summed ? p->sharers / sharers_in_step * c->chunks : 0,
        .chunks = key_chunks,
        .sharers = 1,
        .step_cost = (double)sharers_in_step * ptl_cpu_taylor_state_cost(shape, p->queries),
        .chunk_cost = 2 * chunk_cost,
        .start = is_summed ? start_queries : NULL,
        .add = add_queries,
        .answer = answer_keys};
}

static float most_cancellation(const ptl_taylor_backward *problem)
{
    const ptl_matrix *typed[] = {&problem->forward.q, &problem->d_q, &problem->d_k, &problem->d_v};
    float least = INFINITY;
    for (size_t i = 0; i < sizeof typed / sizeof *typed; i++)
        least = fminf(least, ptl_taylor_most_cancellation(typed[i]->dtype));
    return least;
}

static portile_status refuse(const ptl_cpu_device *device, const ptl_taylor *p, double bytes)
{
    return ptl_fail(PORTILE_UNSUPPORTED,
                    "the gradients need %.0f bytes of work space, as k is %d wide, v is %" PRId64
                    " wide, and %" PRId64 " queries share them; the device's workspace_bytes is "
                    "%" PRId64,
                    bytes, p->width, p->cols, p->sharers * p->queries, device->workspace_limit);
}

static portile_status run_groups(ptl_cpu_device *device, call *c, ptl_cpu_taylor_sweep *sweeps,
                                 int threads, int64_t group)
{
    const ptl_taylor *p = &c->problem.forward;
    const int64_t notes = group * p->sharers * p->queries;
    const int64_t note_bytes = notes * (int64_t)sizeof(note) + group * p->sharers * c->chunks;
    const int64_t room = (device->workspace_limit - note_bytes) / (int64_t)sizeof(float);
    ptl_cpu_taylor_schedule schedules[SWEEPS];
    for (int i = QUERIES; i < SWEEPS; i++) {
        sweeps[i].tiles = group;
        schedules[i] = ptl_cpu_taylor_plan(&sweeps[i], threads, room);
    }
    const int64_t floats = ptl_max(schedules[QUERIES].floats, schedules[KEYS].floats);
    float *workspace = NULL;
    PTL_TRY(
        ptl_cpu_device_workspace(device, floats * (int64_t)sizeof(float) + note_bytes, &workspace));
    c->notes = (note *)(workspace + floats);
    c->has_careful = (bool *)(c->notes + notes);
    const int64_t matrices = p->batch.count / p->sharers;
    for (c->first_tile = 0; c->first_tile < matrices; c->first_tile += group) {
        for (int i = QUERIES; i < SWEEPS; i++) {
            sweeps[i].first_tile = c->first_tile;
            sweeps[i].tiles = ptl_min(group, matrices - c->first_tile);
            ptl_cpu_taylor_run_sweep(device, &sweeps[i], &schedules[i], workspace);
        }
    }
    return PORTILE_OK;
}

portile_status ptl_cpu_taylor_backward(void *state, const ptl_taylor_backward *problem,
                                       const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const ptl_taylor *p = &problem->forward;
    if (p->cols > MOST_COLS)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "v is %" PRId64 " wide; whatever the device's workspace_bytes, the limit "
                        "for the gradients is %d",
                        p->cols, MOST_COLS);
    call c = {.problem = *problem,
              .most_cancellation = most_cancellation(problem),
              .chunks = ptl_cpu_taylor_chunks(p->queries)};
    const ptl_cpu_taylor_shape shape =
        ptl_cpu_taylor_shape_of(&device->unit, PTL_CPU_TAYLOR_BACKWARD, p->width, (int)p->cols);
    const int64_t sharing = p->sharers * p->queries;
    const bool is_summed =
        sharing > 0 && p->keys > 0 &&
        (sharing > MOST_DIRECT_QUERIES || !ptl_cpu_taylor_has_few_keys(device, p));
    ptl_cpu_taylor_sweep sweeps[SWEEPS];
    describe_sweeps(&c, &shape, is_summed, sweeps);

    const double note_bytes = (double)sharing * sizeof(note) + (double)(p->sharers * c.chunks);
    const double least_bytes = (double)ptl_cpu_taylor_least_floats(sweeps) * sizeof(float);
    const double spare_bytes = (double)device->workspace_limit - least_bytes;
    if (note_bytes > spare_bytes)
        return refuse(device, p, least_bytes + note_bytes);
    const int threads = ptl_cpu_device_threads(device);
    const int64_t wanted = threads * ptl_max(GROUP_MATRICES, GROUP_QUERIES / ptl_max(sharing, 1));
    const double fitting = fmax(spare_bytes / 2 / fmax(note_bytes, 1), 1);
    const int64_t group =
        ptl_min(p->batch.count / p->sharers, (int64_t)fmin((double)wanted, fitting));

    ptl_note_kernel(device->unit.tile.unit, "taylor backward");
    ptl_cpu_device_lock(device);
    const portile_status status = run_groups(device, &c, sweeps, threads, group);
    ptl_cpu_device_unlock(device);
    return status;
}
