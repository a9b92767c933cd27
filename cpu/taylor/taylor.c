/* How Taylor attention is shared among threads. Keys are summed chunk by chunk within a segment,
 * and the segments' states are added in order, so that both schedules give the same bits:
 *
 *   whole   a thread takes a tile of one matrix from its first token to its last
 *   split   the threads share one tile's segments. The causal form then sums each segment twice,
 *           first to learn the state that the later ones start from */
#include "cpu/operations.h"
#include "cpu/runtime/float_mode.h"
#include "cpu/taylor/chunk.h"
#include "src/core/report.h"

#include <inttypes.h>
#include <math.h>

enum {
    CHUNK = PTL_CPU_TAYLOR_CHUNK,
    SEGMENT = 8 * CHUNK,
    MAX_TILE_COLS = 128,
    MULTIPLIES_PER_WORKER = 1 << 19,
    SEGMENTS_PER_WORKER = 4, /* in one round of the split schedule */
};

typedef struct call {
    ptl_cpu_taylor_shape shape;
    int64_t tiles_across, tiles;
    int workers;
    int64_t slots; /* states that the split schedule shares; 0 for the whole one */
    float *workspace;
    /* What the split schedule is at. */
    int64_t tile, first_segment;
} call;

/* A worker's part of the work space. */
typedef struct share {
    ptl_cpu_taylor_tile tile;
    float *total, *running, *combined, *transposed;
} share;

static int64_t share_floats(const ptl_cpu_taylor_shape *shape)
{
    return shape->scratch_floats + shape->transposed_floats +
           (2 + shape->problem->is_causal) * shape->state_floats;
}

static float *slot_at(const call *c, int64_t slot)
{
    return c->workspace + c->workers * share_floats(&c->shape) + slot * c->shape.state_floats;
}

static ptl_cpu_view view_of(const ptl_taylor *problem, const ptl_matrix *x, int64_t batch,
                            int64_t col)
{
    return ptl_cpu_view_of_matrix(x, ptl_offset_in_batch(&problem->batch, x, batch), 0, col);
}

static share share_of(const call *c, int worker, int64_t tile)
{
    const ptl_cpu_taylor_shape *shape = &c->shape;
    const ptl_taylor *problem = shape->problem;
    const int64_t batch = tile / c->tiles_across;
    const int64_t col = tile % c->tiles_across * shape->tile_cols;
    share s = {.tile = {.shape = shape,
                        .q = view_of(problem, &problem->q, batch, 0),
                        .k = view_of(problem, &problem->k, batch, 0),
                        .v = view_of(problem, &problem->v, batch, col),
                        .out = view_of(problem, &problem->out, batch, col),
                        .cols = (int)ptl_min(shape->tile_cols, problem->cols - col),
                        .scratch = c->workspace + worker * share_floats(shape)}};
    s.transposed = s.tile.scratch + shape->scratch_floats;
    s.total = s.transposed + shape->transposed_floats;
    s.running = s.total + shape->state_floats;
    s.combined = s.running + shape->state_floats;
    return s;
}

static void clear_state(const ptl_cpu_taylor_shape *shape, float *state)
{
    memset(state, 0, (size_t)shape->state_floats * sizeof *state);
}

static void add_states(const ptl_cpu_taylor_shape *shape, float *a, float *b, float *sum)
{
    const ptl_cpu_view views[] = {ptl_cpu_view_of_floats(a, 0), ptl_cpu_view_of_floats(b, 0),
                                  ptl_cpu_view_of_floats(sum, 0)};
    shape->unit->add(&views[0], &views[1], &views[2], 1, (int)shape->state_floats, false);
}

/* Sums a segment's keys into `state`. Given the state before it, also answers its queries. */
static void run_segment(const share *s, int64_t segment, float *state, float *before)
{
    const ptl_cpu_taylor_shape *shape = s->tile.shape;
    const int64_t end = ptl_min((segment + 1) * SEGMENT, shape->problem->keys);
    clear_state(shape, state);
    for (int64_t first = segment * SEGMENT; first < end; first += CHUNK) {
        const ptl_cpu_range chunk = ptl_cpu_range_within(first, end, CHUNK);
        if (before) {
            add_states(shape, before, state, s->combined);
            ptl_cpu_taylor_transpose(&s->tile, s->combined, s->transposed);
            ptl_cpu_taylor_answer(&s->tile, chunk, s->transposed);
        }
        if (!before || ptl_cpu_range_end(chunk) < shape->problem->keys)
            ptl_cpu_taylor_add_keys(&s->tile, chunk, state);
    }
}

static void answer_chunks(const share *s, const float *transposed, int64_t first, int64_t end)
{
    const int64_t queries = s->tile.shape->problem->queries;
    for (int64_t chunk = first; chunk < end; chunk++)
        ptl_cpu_taylor_answer(&s->tile, ptl_cpu_range_within(chunk * CHUNK, queries, CHUNK),
                              transposed);
}

static void run_whole_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    const ptl_taylor *problem = c->shape.problem;
    for (int64_t tile = first; tile < end; tile++) {
        const share s = share_of(c, worker, tile);
        clear_state(&c->shape, s.total);
        for (int64_t segment = 0; segment * SEGMENT < problem->keys; segment++) {
            run_segment(&s, segment, s.running, problem->is_causal ? s.total : NULL);
            add_states(&c->shape, s.total, s.running, s.total);
        }
        if (!problem->is_causal) {
            ptl_cpu_taylor_transpose(&s.tile, s.total, s.transposed);
            answer_chunks(&s, s.transposed, 0, ptl_ceil_div(problem->queries, CHUNK));
        }
    }
}

/* ---- The split schedule. Slot 0 holds the state before a round, and slot i + 1 segment i's. ----
 */

static void sum_segments(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    const share s = share_of(c, worker, c->tile);
    for (int64_t i = first; i < end; i++)
        run_segment(&s, c->first_segment + i, slot_at(c, i + 1), NULL);
}

static void answer_segments(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    const share s = share_of(c, worker, c->tile);
    for (int64_t i = first; i < end; i++)
        run_segment(&s, c->first_segment + i, s.running, slot_at(c, i));
}

static void answer_from_total(const void *context, int worker, int64_t first, int64_t end)
{
    const call *c = context;
    const share s = share_of(c, worker, c->tile);
    answer_chunks(&s, share_of(c, 0, c->tile).transposed, first, end);
}

static void run_pass(ptl_cpu_device *device, const call *c, ptl_cpu_tasks_fn *pass, int64_t tasks)
{
    ptl_cpu_pool_run(&device->pool,
                     &(ptl_cpu_job){pass, c, tasks, (int)ptl_min(c->workers, tasks)});
}

static void run_split_tile(ptl_cpu_device *device, call *c)
{
    const ptl_cpu_taylor_shape *shape = &c->shape;
    const ptl_taylor *problem = shape->problem;
    const int64_t segments = ptl_ceil_div(problem->keys, SEGMENT);
    clear_state(shape, slot_at(c, 0));
    for (c->first_segment = 0; c->first_segment < segments; c->first_segment += c->slots - 1) {
        const int64_t count = ptl_min(c->slots - 1, segments - c->first_segment);
        run_pass(device, c, sum_segments, count);
        for (int64_t i = 1; i <= count; i++)
            add_states(shape, slot_at(c, i - 1), slot_at(c, i), slot_at(c, i));
        if (problem->is_causal)
            run_pass(device, c, answer_segments, count);
        memcpy(slot_at(c, 0), slot_at(c, count), (size_t)shape->state_floats * sizeof(float));
    }
    if (!problem->is_causal) {
        const share s = share_of(c, 0, c->tile);
        ptl_cpu_taylor_transpose(&s.tile, slot_at(c, 0), s.transposed);
        run_pass(device, c, answer_from_total, ptl_ceil_div(problem->queries, CHUNK));
    }
}

/* ---- Planning ---- */

/* Tiles are as wide as the work space allows, which changes no result's bits. */
static portile_status choose_tiles(const ptl_cpu_device *device, const ptl_taylor *problem,
                                   int64_t room, call *c)
{
    const int64_t lines = ptl_ceil_div(problem->cols, PTL_CPU_LINE_FLOATS);
    int64_t tile_lines = ptl_ceil_div(lines, ptl_ceil_div(problem->cols, MAX_TILE_COLS));
    do {
        c->shape =
            ptl_cpu_taylor_shape_of(problem, &device->unit, (int)tile_lines * PTL_CPU_LINE_FLOATS);
    } while (share_floats(&c->shape) > room && --tile_lines > 0);
    if (tile_lines == 0)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "q and k are %d wide, which needs %" PRId64
                        " bytes of work space; the device's workspace_bytes is %" PRId64,
                        problem->width, share_floats(&c->shape) * (int64_t)sizeof(float),
                        device->workspace_limit);
    c->tiles_across = ptl_ceil_div(problem->cols, c->shape.tile_cols);
    c->tiles = problem->batch.count * c->tiles_across;
    return PORTILE_OK;
}

static void choose_schedule(int threads, int64_t room, call *c)
{
    const ptl_cpu_taylor_shape *shape = &c->shape;
    const ptl_taylor *problem = shape->problem;
    const double tile_multiplies =
        (double)(problem->keys + problem->queries) * (double)shape->state_floats;
    const double useful = tile_multiplies / MULTIPLIES_PER_WORKER;
    const double whole_workers = fmin(fmin(threads, useful * (double)c->tiles),
                                      (double)ptl_min(c->tiles, room / share_floats(shape)));
    c->workers = (int)fmax(whole_workers, 1);

    const int64_t segments = ptl_ceil_div(ptl_max(problem->keys, problem->queries), SEGMENT);
    const int64_t fitting =
        (room - shape->state_floats) / (share_floats(shape) + shape->state_floats);
    const int64_t splitting = ptl_min((int64_t)fmin(threads, useful), ptl_min(segments, fitting));
    if (splitting < 2)
        return;
    const double repeats = problem->is_causal ? 1.5 : 1.1;
    const double split_time =
        repeats * (double)c->tiles * (double)ptl_ceil_div(segments, splitting) / (double)segments;
    if (split_time < (double)ptl_ceil_div(c->tiles, c->workers)) {
        c->workers = (int)splitting;
        c->slots = ptl_min(1 + SEGMENTS_PER_WORKER * splitting,
                           (room - splitting * share_floats(shape)) / shape->state_floats);
    }
}

portile_status ptl_cpu_taylor(void *state, const ptl_taylor *problem,
                              const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    const int64_t room = device->workspace_limit / (int64_t)sizeof(float);
    call c = {0};
    PTL_TRY(choose_tiles(device, problem, room, &c));
    choose_schedule(ptl_cpu_device_threads(device), room, &c);
    const int64_t floats = c.workers * share_floats(&c.shape) + c.slots * c.shape.state_floats;
    ptl_note_kernel(device->unit.tile.unit, problem->is_causal ? "taylor causal" : "taylor");

    ptl_cpu_device_lock(device);
    const portile_status status =
        ptl_cpu_device_workspace(device, floats * (int64_t)sizeof(float), &c.workspace);
    if (status == PORTILE_OK && c.slots == 0) {
        run_pass(device, &c, run_whole_tiles, c.tiles);
    } else if (status == PORTILE_OK) {
        ptl_cpu_float_mode mode;
        ptl_cpu_enter_float_mode(&mode);
        for (c.tile = 0; c.tile < c.tiles; c.tile++)
            run_split_tile(device, &c);
        ptl_cpu_leave_float_mode(&mode);
    }
    ptl_cpu_device_unlock(device);
    return status;
}
