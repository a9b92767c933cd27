/* Taylor attention's forward pass: one sweep, which sums keys and answers queries. */
#include "cpu/operations.h"
#include "cpu/taylor/decode.h"
#include "cpu/taylor/direct.h"
#include "cpu/taylor/doubt.h"
#include "cpu/taylor/keys.h"
#include "cpu/taylor/traces.h"
#include "src/core/report.h"

#include <inttypes.h>
#include <math.h>

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    STRIDE = PTL_CPU_TAYLOR_STRIDE,
    MAX_TILE_COLS = PTL_CPU_TAYLOR_MAX_TILE_COLS,
};

static float *denominators_of(const ptl_cpu_taylor_work *work)
{
    return work->sums + work->cols * STRIDE;
}

/* A numerator has overflowed if it is not finite although the plain sum of its values is. */
static void doubt_overflows(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                            float *risks)
{
    static const float zeros[CHUNK];
    const int count = work->lanes.tokens.count;
    float probes[MAX_TILE_COLS];
    ptl_cpu_taylor_fill(probes, work->cols, 0);
    work->shape->unit->taylor->add_row_dots(work->sums, STRIDE, work->cols, zeros, count, probes);
    for (int col = 0; col < work->cols; col++) {
        if (!isnan(probes[col]) ||
            !isfinite(ptl_cpu_load(ptl_cpu_element(&state->values, 0, col), PORTILE_F32)))
            continue;
        for (int lane = 0; lane < count; lane++)
            risks[lane] = isfinite(work->sums[col * STRIDE + lane]) ? risks[lane] : INFINITY;
    }
}

/* Sums for the lanes, from a state that was summed here or else from the caller's and every key.
 * Returns whether there are doubts. */
static bool sum_lanes(const ptl_cpu_taylor_keys *keys, ptl_cpu_taylor_work *work, int64_t chunk,
                      float *summed, ptl_cpu_taylor_doubts *doubts)
{
    const ptl_taylor *problem = keys->problem;
    ptl_cpu_taylor_state state = ptl_cpu_taylor_seen_state(keys, work->shape, summed);
    /* All of a tile's queries get the same sum, so it need not be transposed for each chunk. */
    if (summed && !problem->is_causal)
        state.name = keys->tile + 1;
    if (!state.is_empty)
        ptl_cpu_taylor_make_factors(work, problem->scale);
    ptl_cpu_taylor_answer(work, &state);
    ptl_cpu_taylor_assess(work, &state, denominators_of(work), doubts);
    if (doubts->are_possible)
        doubt_overflows(work, &state, doubts->risks);

    const int64_t seen = problem->is_causal ? chunk + 1 : ptl_cpu_taylor_chunks(problem->keys);
    for (int64_t other = summed ? seen - problem->is_causal : 0; other < seen; other++) {
        if (ptl_cpu_taylor_load_keys(keys, other, work))
            ptl_cpu_taylor_weigh_keys(work, problem->scale, problem->is_causal && other == chunk);
    }
    ptl_cpu_taylor_assess_range(work, &state, denominators_of(work), NULL, !summed, doubts);
    return ptl_cpu_taylor_find_doubts(work, denominators_of(work),
                                      ptl_taylor_most_cancellation(problem->out.dtype), doubts);
}

/* Lanes that are in `doubts` get NaN. It may be NULL, and so may `is_chosen`. */
static void store_quotients(const ptl_taylor *problem, const ptl_cpu_taylor_work *work,
                            const ptl_cpu_taylor_doubts *doubts, const bool *is_chosen,
                            const ptl_cpu_view *out)
{
    const int count = work->lanes.tokens.count;
    const float without_keys = problem->key_mask.memory ? 0 : NAN;
    float *inverses = denominators_of(work);
    for (int lane = 0; lane < count; lane++) {
        inverses[lane] = doubts && doubts->is_doubtful[lane]
                             ? NAN
                             : ptl_cpu_taylor_inverse(inverses[lane], without_keys);
    }
    work->shape->unit->pack_pairs(inverses, work->sums, work->cols, count, work->sums, STRIDE);
    ptl_cpu_taylor_store_results(work, work->sums, work->cols, 1, is_chosen, out);
}

static void answer_queries(ptl_cpu_taylor_task *task, int64_t sharer, int64_t chunk, float *summed)
{
    const ptl_taylor *problem = task->call;
    ptl_cpu_taylor_work *work = &task->work;
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const int64_t matrix = keys.matrix + sharer;
    const ptl_cpu_view q = ptl_cpu_taylor_view(&problem->batch, &problem->q, matrix, 0);
    const ptl_cpu_view out = ptl_cpu_taylor_view(&problem->batch, &problem->out, matrix, keys.col);
    ptl_cpu_taylor_load_lanes(work, &q, ptl_cpu_taylor_chunk(chunk, problem->queries));

    ptl_cpu_taylor_doubts doubts;
    const bool has_doubts = sum_lanes(&keys, work, chunk, summed, &doubts);
    store_quotients(problem, work, has_doubts ? &doubts : NULL, NULL, &out);
    if (!has_doubts || !summed)
        return;
    /* The careful path. */
    ptl_cpu_taylor_doubts remaining;
    ptl_cpu_taylor_keep_lanes(work, doubts.is_doubtful);
    const bool has_remaining = sum_lanes(&keys, work, chunk, NULL, &remaining);
    store_quotients(problem, work, has_remaining ? &remaining : NULL, doubts.is_doubtful, &out);
}

static void update_state(ptl_cpu_taylor_task *task, float *summed)
{
    const ptl_cpu_taylor_keys keys = ptl_cpu_taylor_open_keys(task);
    const ptl_cpu_taylor_state state = ptl_cpu_taylor_given_state(&keys);
    ptl_cpu_taylor_store_state(&task->work, summed, &state,
                               ptl_cpu_taylor_is_last_tile(&keys, &task->work));
    if (ptl_cpu_taylor_state_in(task->work.shape, summed).marks & PTL_TAYLOR_TINY_KEYS)
        ptl_cpu_taylor_leave_traces(&keys, &task->work);
}

/* ---- Planning ---- */

/* Tiles are as wide as the work space allows. `shape` is the sweep's. */
static portile_status choose_tiles(const ptl_cpu_device *device, const ptl_taylor *problem,
                                   const ptl_cpu_taylor_sweep *sweep, ptl_cpu_taylor_shape *shape)
{
    const int64_t cols = ptl_max(problem->cols, 1);
    int64_t bytes = 0;
    for (int tile_cols = (int)ptl_ceil_div(cols, ptl_ceil_div(cols, MAX_TILE_COLS)); tile_cols > 0;
         tile_cols -= PTL_CPU_LINE_FLOATS) {
        *shape = ptl_cpu_taylor_shape_of(&device->unit, PTL_CPU_TAYLOR_FORWARD, problem->width,
                                         tile_cols);
        bytes = ptl_cpu_taylor_least_floats(sweep) * (int64_t)sizeof(float);
        if (bytes <= device->workspace_limit)
            return PORTILE_OK;
    }
    return ptl_fail(PORTILE_UNSUPPORTED,
                    "q and k are %d wide, which needs %" PRId64
                    " bytes of work space; the device's workspace_bytes is %" PRId64,
                    problem->width, bytes, device->workspace_limit);
}

portile_status ptl_cpu_taylor(void *state, const ptl_taylor *problem,
                              const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_cpu_taylor_shape shape;
    ptl_cpu_taylor_sweep sweep = {.shape = &shape,
                                  .call = problem,
                                  .is_causal = problem->is_causal,
                                  .sharers = problem->sharers};
    const bool is_decoding = ptl_cpu_taylor_is_decoding(problem);
    const bool updates_state = problem->state.memory && problem->keys > 0;
    if (is_decoding) {
        sweep.steps = 1;
        sweep.finish = ptl_cpu_taylor_decode;
    } else {
        sweep.chunks = ptl_cpu_taylor_chunks(problem->queries);
        sweep.answer = answer_queries;
        if (updates_state || !ptl_cpu_taylor_has_few_keys(device, problem)) {
            sweep.steps = ptl_cpu_taylor_chunks(problem->keys);
            sweep.start = ptl_cpu_taylor_start_keys;
            sweep.add = ptl_cpu_taylor_add_keys;
            sweep.finish = updates_state ? update_state : NULL;
        }
    }
    PTL_TRY(choose_tiles(device, problem, &sweep, &shape));
    sweep.tiles_in_order = ptl_cpu_taylor_tiles_across(problem, &shape);
    sweep.tiles = problem->batch.count / problem->sharers * sweep.tiles_in_order;
    sweep.step_cost = ptl_cpu_taylor_state_cost(&shape, problem->keys);
    sweep.chunk_cost = ptl_cpu_taylor_answer_cost(problem, &shape, sweep.start != NULL);
    ptl_note_kernel(device->unit.tile.unit, problem->is_causal ? "taylor causal" : "taylor");
    return ptl_cpu_taylor_run_alone(device, &sweep);
}
