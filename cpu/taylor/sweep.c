/* There are three schedules:
 *
 *   flat    with no state to sum or to write, each chunk is a task
 *   whole   a thread takes a tile from its first token to its last
 *   split   the threads share a few tiles' segments, in rounds. The causal form then sums each
 *           segment twice, first to learn the state that the later ones start from */
#include "cpu/taylor/sweep.h"

#include <math.h>

enum {
    SEGMENT_STEPS = 8,
    MULTIPLIES_PER_WORKER = 1 << 19,
    SEGMENTS_PER_WORKER = 4, /* in one round */
    PIECE_FLOATS = 4096,     /* of a state, as one task */
};

typedef struct run {
    const ptl_cpu_taylor_sweep *sweep;
    const ptl_cpu_taylor_schedule *schedule;
    float *workspace;
    /* The round that the split schedule is at. */
    int64_t first_tile, tiles, first_segment, segments;
} run;

/* A worker's part of the work space. */
typedef struct share {
    ptl_cpu_taylor_task task;
    float *total, *running, *combined;
} share;

static bool is_flat(const ptl_cpu_taylor_sweep *sweep)
{
    return !sweep->start && !sweep->finish;
}

static int64_t segments_of(const ptl_cpu_taylor_sweep *sweep)
{
    return ptl_max(ptl_ceil_div(sweep->steps, SEGMENT_STEPS), 1);
}

static int64_t tiles_per_task(const ptl_cpu_taylor_sweep *sweep)
{
    return sweep->finish ? sweep->tiles_in_order : 1;
}

int64_t ptl_cpu_taylor_least_floats(const ptl_cpu_taylor_sweep *sweep)
{
    const int states = sweep->start ? 2 + sweep->is_causal : 0;
    return sweep->shape->scratch_floats + states * sweep->shape->state_floats;
}

static void take_share(const run *r, int worker, share *s)
{
    const ptl_cpu_taylor_shape *shape = r->sweep->shape;
    float *scratch = r->workspace + worker * ptl_cpu_taylor_least_floats(r->sweep);
    s->task.call = r->sweep->call;
    ptl_cpu_taylor_begin_work(&s->task.work, shape, scratch);
    const int64_t state_floats = r->sweep->start ? shape->state_floats : 0;
    s->total = scratch + shape->scratch_floats;
    s->running = s->total + state_floats;
    s->combined = s->running + state_floats;
}

static void add_floats(const ptl_cpu_unit *unit, float *a, float *b, float *sum, int64_t count)
{
    for (int64_t at = 0; at < count; at += PIECE_FLOATS) {
        const ptl_cpu_view views[] = {ptl_cpu_view_of_floats(a + at, 0),
                                      ptl_cpu_view_of_floats(b + at, 0),
                                      ptl_cpu_view_of_floats(sum + at, 0)};
        unit->add(&views[0], &views[1], &views[2], 1, (int)ptl_min(PIECE_FLOATS, count - at),
                  false);
    }
}

/* What a causal segment answers as it goes. */
typedef struct answering {
    float *before; /* the state of the earlier segments */
    int64_t first_sharer, end_sharer;
    bool needs_sum;
} answering;

/* Sums a segment into `state`. `answers` may be NULL. */
static void run_segment(const ptl_cpu_taylor_sweep *sweep, share *s, int64_t segment, float *state,
                        const answering *answers)
{
    const ptl_cpu_taylor_shape *shape = sweep->shape;
    const int64_t first = segment * SEGMENT_STEPS;
    const int64_t end = ptl_min(first + SEGMENT_STEPS, sweep->steps);
    ptl_cpu_taylor_fill(state, shape->state_floats, 0);
    for (int64_t step = first; step < end; step++) {
        if (answers) {
            if (step > first)
                add_floats(shape->unit, answers->before, state, s->combined, shape->state_floats);
            for (int64_t sharer = answers->first_sharer; sharer < answers->end_sharer; sharer++)
                sweep->answer(&s->task, sharer, step, step > first ? s->combined : answers->before);
        }
        if (!answers || answers->needs_sum || step + 1 < end)
            sweep->add(&s->task, step, state);
    }
}

/* ---- The flat and the whole schedule ---- */

/* `index` counts the chunks of all sharers. */
static void answer_chunk(const ptl_cpu_taylor_sweep *sweep, share *s, int64_t index, float *state)
{
    sweep->answer(&s->task, index / sweep->chunks, index % sweep->chunks, state);
}

static void run_chunks(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    const int64_t chunks = r->sweep->sharers * r->sweep->chunks;
    share s;
    take_share(r, worker, &s);
    for (int64_t i = first; i < end; i++) {
        s.task.tile = r->sweep->first_tile + i / chunks;
        answer_chunk(r->sweep, &s, i % chunks, NULL);
    }
}

static float *sum_whole_tile(const ptl_cpu_taylor_sweep *sweep, share *s)
{
    const int64_t segments = segments_of(sweep);
    sweep->start(&s->task, s->total);
    for (int64_t segment = 0; segment < segments; segment++) {
        const answering answers = {s->total, 0, sweep->sharers,
                                   sweep->finish || segment + 1 < segments};
        run_segment(sweep, s, segment, s->running, sweep->is_causal ? &answers : NULL);
        add_floats(sweep->shape->unit, s->total, s->running, s->total, sweep->shape->state_floats);
    }
    return s->total;
}

static void run_whole_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    const ptl_cpu_taylor_sweep *sweep = r->sweep;
    const int64_t chunks = sweep->start && sweep->is_causal ? 0 : sweep->sharers * sweep->chunks;
    share s;
    take_share(r, worker, &s);
    for (int64_t i = first * tiles_per_task(sweep); i < end * tiles_per_task(sweep); i++) {
        s.task.tile = sweep->first_tile + i;
        float *total = sweep->start ? sum_whole_tile(sweep, &s) : NULL;
        for (int64_t chunk = 0; chunk < chunks; chunk++)
            answer_chunk(sweep, &s, chunk, total);
        if (sweep->finish)
            sweep->finish(&s.task, total);
    }
}

/* ---- The split schedule ---- */

/* A tile's slot 0 holds the state before the round, and slot i + 1 that after its segment i. */
static float *slot_at(const run *r, int64_t tile, int64_t slot)
{
    return r->workspace + r->schedule->workers * ptl_cpu_taylor_least_floats(r->sweep) +
           (tile * (r->schedule->round_segments + 1) + slot) * r->sweep->shape->state_floats;
}

static void sum_segments(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    share s;
    take_share(r, worker, &s);
    for (int64_t i = first; i < end; i++) {
        const int64_t tile = i / r->segments;
        const int64_t segment = i % r->segments;
        s.task.tile = r->first_tile + tile;
        if (r->first_segment + segment == 0)
            r->sweep->start(&s.task, slot_at(r, tile, 0));
        run_segment(r->sweep, &s, r->first_segment + segment, slot_at(r, tile, segment + 1), NULL);
    }
}

static int64_t pieces_of(const ptl_cpu_taylor_sweep *sweep)
{
    return ptl_ceil_div(sweep->shape->state_floats, PIECE_FLOATS);
}

static void accumulate_slots(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const run *r = context;
    const ptl_cpu_taylor_shape *shape = r->sweep->shape;
    for (int64_t i = first; i < end; i++) {
        const int64_t at = i % pieces_of(r->sweep) * PIECE_FLOATS;
        float *before = slot_at(r, i / pieces_of(r->sweep), 0) + at;
        for (int64_t segment = 0; segment < r->segments; segment++) {
            float *after = before + shape->state_floats;
            add_floats(shape->unit, before, after, after,
                       ptl_min(PIECE_FLOATS, shape->state_floats - at));
            before = after;
        }
    }
}

/* A causal segment's sharers are split into this many tasks, if the segments are too few. */
static int64_t sharer_groups(const ptl_cpu_taylor_sweep *sweep, int workers, int64_t segments)
{
    return ptl_min(sweep->sharers, ptl_ceil_div(workers, segments));
}

static void answer_segments(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    const int64_t sharers = r->sweep->sharers;
    const int64_t groups = sharer_groups(r->sweep, r->schedule->workers, r->tiles * r->segments);
    const int64_t size = ptl_ceil_div(sharers, groups);
    share s;
    take_share(r, worker, &s);
    for (int64_t i = first; i < end; i++) {
        const int64_t tile = i / groups / r->segments;
        const int64_t segment = i / groups % r->segments;
        const int64_t sharer = i % groups * size;
        const answering answers = {slot_at(r, tile, segment), sharer,
                                   ptl_min(sharer + size, sharers), false};
        s.task.tile = r->first_tile + tile;
        run_segment(r->sweep, &s, r->first_segment + segment, s.running, &answers);
    }
}

static void answer_from_totals(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    const int64_t chunks = r->sweep->sharers * r->sweep->chunks;
    share s;
    take_share(r, worker, &s);
    for (int64_t i = first; i < end; i++) {
        s.task.tile = r->first_tile + i / chunks;
        answer_chunk(r->sweep, &s, i % chunks, slot_at(r, i / chunks, r->segments));
    }
}

static void finish_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    const run *r = context;
    share s;
    take_share(r, worker, &s);
    for (int64_t tile = first; tile < end; tile++) {
        s.task.tile = r->first_tile + tile;
        r->sweep->finish(&s.task, slot_at(r, tile, r->segments));
    }
}

static void run_pass(ptl_cpu_device *device, const run *r, ptl_cpu_tasks_fn *pass, int64_t tasks)
{
    ptl_cpu_pool_run(&device->pool, &(ptl_cpu_job){pass, r, tasks, r->schedule->workers});
}

static void run_split_tiles(ptl_cpu_device *device, run *r)
{
    const ptl_cpu_taylor_sweep *sweep = r->sweep;
    const int64_t segments = segments_of(sweep);
    for (r->first_segment = 0; r->first_segment < segments; r->first_segment += r->segments) {
        /* Only a single tile takes several rounds. */
        if (r->first_segment > 0)
            memcpy(slot_at(r, 0, 0), slot_at(r, 0, r->segments),
                   (size_t)sweep->shape->state_floats * sizeof(float));
        r->segments = ptl_min(r->schedule->round_segments, segments - r->first_segment);
        const int64_t count = r->tiles * r->segments;
        run_pass(device, r, sum_segments, count);
        run_pass(device, r, accumulate_slots, r->tiles * pieces_of(sweep));
        if (sweep->is_causal)
            run_pass(device, r, answer_segments,
                     count * sharer_groups(sweep, r->schedule->workers, count));
    }
    if (!sweep->is_causal)
        run_pass(device, r, answer_from_totals, r->tiles * sweep->sharers * sweep->chunks);
    if (sweep->finish)
        run_pass(device, r, finish_tiles, r->tiles);
}

void ptl_cpu_taylor_run_sweep(ptl_cpu_device *device, const ptl_cpu_taylor_sweep *sweep,
                              const ptl_cpu_taylor_schedule *schedule, float *workspace)
{
    run r = {.sweep = sweep, .schedule = schedule};
    r.workspace = workspace;
    if (is_flat(sweep)) {
        run_pass(device, &r, run_chunks, sweep->tiles * sweep->sharers * sweep->chunks);
    } else if (schedule->round_tiles == 0) {
        run_pass(device, &r, run_whole_tiles, sweep->tiles / tiles_per_task(sweep));
    } else {
        const int64_t end = sweep->first_tile + sweep->tiles;
        for (r.first_tile = sweep->first_tile; r.first_tile < end; r.first_tile += r.tiles) {
            r.tiles = ptl_min(schedule->round_tiles, end - r.first_tile);
            run_split_tiles(device, &r);
        }
    }
}

/* ---- Planning ---- */

static double summing_cost(const ptl_cpu_taylor_sweep *sweep)
{
    return (double)sweep->steps * sweep->step_cost;
}

static double answering_cost(const ptl_cpu_taylor_sweep *sweep)
{
    return (double)sweep->sharers * (double)sweep->chunks * sweep->chunk_cost;
}

static ptl_cpu_taylor_schedule plan_split(const ptl_cpu_taylor_sweep *sweep, int threads,
                                          int64_t room)
{
    const int64_t least = ptl_cpu_taylor_least_floats(sweep);
    const int64_t state = sweep->shape->state_floats;
    const int64_t workers = ptl_min(threads, (room - state) / (least + state));
    if (workers < 2)
        return (ptl_cpu_taylor_schedule){0};
    const int64_t slots = (room - workers * least) / state;
    const int64_t wanted = SEGMENTS_PER_WORKER * workers;
    const int64_t segments = segments_of(sweep);
    const int64_t round_segments = ptl_min(segments, ptl_min(wanted, slots - 1));
    const int64_t round_tiles =
        round_segments < segments
            ? 1
            : ptl_min(sweep->tiles, ptl_min(wanted / segments, slots / (segments + 1)));
    return (ptl_cpu_taylor_schedule){(int)workers, round_tiles, round_segments,
                                     workers * least + round_tiles * (round_segments + 1) * state};
}

static double split_time(const ptl_cpu_taylor_sweep *sweep, const ptl_cpu_taylor_schedule *split)
{
    const double segments = (double)segments_of(sweep);
    const double tile_rounds = (double)ptl_ceil_div(sweep->tiles, split->round_tiles);
    const double rounds = tile_rounds * segments / (double)split->round_segments;
    const int64_t tasks = split->round_tiles * split->round_segments;
    const double summing =
        rounds * (double)ptl_ceil_div(tasks, split->workers) * summing_cost(sweep) / segments;
    if (!sweep->is_causal) {
        const int64_t chunks = split->round_tiles * sweep->sharers * sweep->chunks;
        return summing +
               tile_rounds * (double)ptl_ceil_div(chunks, split->workers) * sweep->chunk_cost;
    }
    const int64_t groups = sharer_groups(sweep, split->workers, tasks);
    return summing + rounds * (double)ptl_ceil_div(tasks * groups, split->workers) *
                         (summing_cost(sweep) + answering_cost(sweep) / (double)groups) / segments;
}

ptl_cpu_taylor_schedule ptl_cpu_taylor_plan(const ptl_cpu_taylor_sweep *sweep, int threads,
                                            int64_t room)
{
    const int64_t least = ptl_cpu_taylor_least_floats(sweep);
    const double tile_cost = summing_cost(sweep) + answering_cost(sweep);
    const int useful =
        (int)fmax(fmin(threads, tile_cost * (double)sweep->tiles / MULTIPLIES_PER_WORKER), 1);
    const int64_t tasks = is_flat(sweep) ? sweep->tiles * sweep->sharers * sweep->chunks
                                         : sweep->tiles / tiles_per_task(sweep);
    const int workers = (int)ptl_max(ptl_min(useful, ptl_min(tasks, room / least)), 1);
    const ptl_cpu_taylor_schedule whole = {.workers = workers, .floats = workers * least};
    if (!sweep->start)
        return whole;
    const ptl_cpu_taylor_schedule split = plan_split(sweep, useful, room);
    const double whole_time =
        (double)(ptl_ceil_div(tasks, workers) * tiles_per_task(sweep)) * tile_cost;
    /* The margin is for the waits between passes. */
    return split.workers > 0 && 1.1 * split_time(sweep, &split) < whole_time ? split : whole;
}

portile_status ptl_cpu_taylor_run_alone(ptl_cpu_device *device, const ptl_cpu_taylor_sweep *sweep)
{
    const ptl_cpu_taylor_schedule schedule = ptl_cpu_taylor_plan(
        sweep, ptl_cpu_device_threads(device), device->workspace_limit / (int64_t)sizeof(float));
    float *workspace = NULL;
    ptl_cpu_device_lock(device);
    const portile_status status =
        ptl_cpu_device_workspace(device, schedule.floats * (int64_t)sizeof(float), &workspace);
    if (status == PORTILE_OK)
        ptl_cpu_taylor_run_sweep(device, sweep, &schedule, workspace);
    ptl_cpu_device_unlock(device);
    return status;
}
