#include "sweep.h"

#include "cl/runtime/matrices.h"

#include <float.h>
#include <math.h>

enum {
    STRIP = PTL_CL_STRIP_COLS,
    LEAST_TEAMS = 16, /* in a group of scan.cl, which then reads whole rows */
    SUMMING_OCCUPANCY = 3,
    RUN_OCCUPANCY = 2, /* those sums take all the registers */
    FEW_SLOTS = 128,   /* of one matrix in a round; with fewer, its total is a notable share */
    SHORTEST_SEGMENT = 128,
    LONGEST_SEGMENT = 1024,    /* rounding errors grow with a running sum */
    MOST_SLOTS_A_ROUND = 8192, /* one work-item walks them all */
    /* A launch lasts a watchdog's slice, or this many if all its rows are doubtful. */
    DOUBTFUL_SLICES = 16
};

/* What one multiply-add costs, as plain ones at a GPU's peak. */
#define MULTIPLY_COST 2.0

static int64_t count_strips(int64_t cols)
{
    return ptl_max(ptl_ceil_div(cols, STRIP), 1);
}

static int64_t state_bytes(const ptl_cl_taylor *p, int64_t cols)
{
    return PTL_CL_STATE_FLOATS(p->features, count_strips(cols)) * (int64_t)sizeof(float);
}

/* The total, and the copy of an incoming state. */
static int fixed_states(const ptl_cl_taylor *p)
{
    return p->incoming ? 2 : 1;
}

int64_t ptl_cl_least_sweep_bytes(const ptl_cl_sweep *s, int64_t cols)
{
    if (s->p.is_direct && !s->p.incoming)
        return 0;
    return (fixed_states(&s->p) + (s->terms.count > 0)) * state_bytes(&s->p, cols);
}

/* A small one is raised toward 1, as a huge key magnifies what a query loses by underflow. */
static float power_of(float scale)
{
    const int exponent = ilogbf(scale);
    return ldexpf(1, exponent < 0 ? (int)ptl_min(exponent + FLT_MANT_DIG, 0) : exponent);
}

static ptl_cl_tokens describe_side(const ptl_cl_sweep *s, const ptl_cl_side *side)
{
    const bool splits = isnormal(side->scale);
    const float power = splits ? power_of(side->scale) : side->scale;
    return (ptl_cl_tokens){.factors = ptl_cl_describe_rows(s->batch, side->factors, s->p.width),
                           .values = side->values->memory
                                         ? ptl_cl_describe_rows(s->batch, side->values, s->p.cols)
                                         : (ptl_cl_matrix){0},
                           .mask = ptl_cl_describe_matrix(s->batch->rank, side->mask, 0, 1),
                           .count = side->count,
                           .sharers = side->sharers,
                           .power = power,
                           .mantissa = splits ? side->scale / power : 1,
                           .weighing = side->weighing};
}

static int summing_role(const ptl_cl_sweep *s)
{
    return s->terms.weighing == PTL_CL_BY_WORKSPACE ? PTL_CL_SUM_QUERIES : PTL_CL_SUM;
}

static int64_t feature_tiles(const ptl_cl_sweep *s)
{
    return ptl_ceil_div(s->p.features,
                        ptl_cl_taylor_group_rows(&s->with->configs[summing_role(s)]));
}

/* Without a causal order, segments are cut so that their groups fill the device a whole number of
 * times. */
static int choose_segment(const ptl_cl_device *device, const ptl_cl_sweep *s)
{
    if (s->terms.count == 0)
        return LONGEST_SEGMENT;
    const int64_t at_once = SUMMING_OCCUPANCY * device->hardware.info.compute_units;
    const int64_t fewest = ptl_ceil_div(s->terms.count, LONGEST_SEGMENT);
    const int64_t groups_each =
        s->batch->count / s->p.sharers * s->terms.sharers * s->p.strips * feature_tiles(s);
    if (fewest > at_once || groups_each > at_once)
        return LONGEST_SEGMENT;
    const int64_t segments = ptl_ceil_div(fewest * groups_each, at_once) * at_once / groups_each;
    return (int)ptl_max(ptl_ceil_div(s->terms.count, segments * 32) * 32, SHORTEST_SEGMENT);
}

/* In equal shares, of matrices that each have this many states. */
static int64_t count_together(const ptl_cl_device *device, const ptl_cl_sweep *s, int64_t states,
                              int64_t spare_bytes)
{
    const int64_t matrices = s->batch->count / s->p.sharers;
    const int64_t each = states * state_bytes(&s->p, s->p.cols) + spare_bytes;
    const int64_t fitting = each > 0 ? device->workspace_limit / each : matrices;
    return ptl_ceil_div(matrices, ptl_ceil_div(matrices, fitting));
}

/* The slots that each of so many matrices has room for. */
static int64_t count_room(const ptl_cl_device *device, const ptl_cl_taylor *p, int64_t matrices,
                          int64_t spare_bytes)
{
    const int64_t bytes = device->workspace_limit / matrices - spare_bytes;
    return ptl_max(bytes / state_bytes(p, p->cols) - fixed_states(p), 0);
}

static bool has_runs(const ptl_cl_sweep *s)
{
    return s->p.is_causal && !s->p.is_direct && s->with->configs[summing_role(s)].has_runs;
}

/* The most slots of each matrix, up to `room`, whose runs fill the device a whole number of times,
 * or nearly. */
static int64_t fill_with_runs(const ptl_cl_device *device, const ptl_cl_sweep *s, int64_t matrices,
                              int64_t room)
{
    const int64_t at_once = RUN_OCCUPANCY * device->hardware.info.compute_units;
    const int64_t groups_each = matrices * s->p.strips * feature_tiles(s);
    const int64_t run = ptl_max(LONGEST_SEGMENT / s->p.segment_tokens, 1);
    const int64_t waves = (room / run * groups_each + at_once / 8) / at_once;
    return ptl_min(waves * at_once / groups_each, room / run) * run;
}

/* Runs make few and long groups. So where long sequences don't all fit, a round takes a part of
 * several, in the way that needs the fewest rounds. */
static int64_t cut_round(const ptl_cl_device *device, const ptl_cl_sweep *s, int64_t spare_bytes)
{
    const ptl_cl_taylor *p = &s->p;
    int64_t best = s->round_slots, fewest = INT64_MAX;
    for (int64_t together = count_together(device, s, fixed_states(p) + FEW_SLOTS, spare_bytes);
         together > 0; together /= 2) {
        const int64_t room = count_room(device, p, together, spare_bytes);
        const int64_t slots = fill_with_runs(device, s, together, room);
        if (slots == 0 || room >= s->round_slots)
            break;
        const int64_t rounds = ptl_ceil_div(s->batch->count / p->sharers, together) *
                               ptl_ceil_div(p->segments * s->terms.sharers, slots);
        if (rounds < fewest) {
            fewest = rounds;
            best = slots;
        }
    }
    return best;
}

int64_t ptl_cl_plan_sweep(const ptl_cl_device *device, ptl_cl_sweep *s, int64_t spare_bytes)
{
    ptl_cl_taylor *p = &s->p;
    p->batch = ptl_cl_describe_batch(s->batch);
    p->rows = describe_side(s, &s->rows);
    p->terms = describe_side(s, &s->terms);
    p->splits_states = s->with->parts == 2;
    p->strips = (int)count_strips(p->cols);
    if (!p->is_causal)
        p->segment_tokens = choose_segment(device, s);
    const bool sums = !p->is_direct || p->exports;
    p->segments = sums ? ptl_ceil_div(s->terms.count, p->segment_tokens) : 0;
    const int64_t bytes = state_bytes(p, p->cols), slots = p->segments * s->terms.sharers;
    const int forced = device->forced.tiles_per_launch;
    const int64_t room = count_room(device, p, 1, spare_bytes);
    s->round_slots = ptl_min(ptl_min(slots, room), forced ? forced : MOST_SLOTS_A_ROUND);
    if (has_runs(s) && s->round_slots >= 4 * FEW_SLOTS)
        s->round_slots = cut_round(device, s, spare_bytes);
    const int64_t states =
        ptl_cl_least_sweep_bytes(s, p->cols) > 0 ? fixed_states(p) + s->round_slots : 0;
    p->state_floats = bytes / (int64_t)sizeof(float);
    p->matrix_floats = states * p->state_floats;
    return count_together(device, s, states, spare_bytes);
}

/* A kernel takes all its buffers, also those that it won't read. */
static void add_buffers(const ptl_cl_device *device, const ptl_cl_side *side, ptl_cl_launch *launch)
{
    const ptl_memory *weights =
        side->weighing == PTL_CL_BY_WORKSPACE ? &device->workspace : side->mask->memory;
    const ptl_memory *memories[] = {side->factors->memory, side->values->memory, weights};
    for (int i = 0; i < 3; i++)
        launch->buffers[launch->buffer_count++] = memories[i] ? memories[i]->handle : NULL;
}

static portile_status launch_role(ptl_cl_call *call, ptl_cl_sweep *s, int role, int64_t groups,
                                  double multiplies)
{
    const ptl_cl_taylor_config *config = &s->with->configs[role];
    ptl_cl_launch launch = {.kernel = s->with->programs[role]->kernels[0],
                            .arguments = &s->p,
                            .argument_bytes = sizeof s->p,
                            .buffers = {call->device->workspace.handle},
                            .buffer_count = 1,
                            .groups = groups * s->p.matrices,
                            .items = config->items,
                            .group_cost =
                                MULTIPLY_COST * ptl_cl_taylor_group_rows(config) * multiplies};
    add_buffers(call->device, &s->terms, &launch);
    if (s->results[role]) {
        add_buffers(call->device, &s->rows, &launch);
        launch.buffers[launch.buffer_count++] = s->results[role]->memory->handle;
    }
    return ptl_cl_enqueue_groups(call, launch, &s->p.first_group);
}

static portile_status launch_scan(ptl_cl_call *call, ptl_cl_sweep *s)
{
    ptl_cl_taylor *p = &s->p;
    const int items = s->with->scan_items;
    const bool has_teams = !ptl_cl_wants_cpu_kernels(&call->device->hardware);
    for (p->team = 1;
         has_teams && p->team * PTL_CL_SCANNED_SLOTS < p->runs && p->team * LEAST_TEAMS < items;)
        p->team *= 2;
    p->row_tiles = ptl_ceil_div((int64_t)p->features * (STRIP / 4 * p->strips + 1) +
                                    PTL_CL_STRIP_COUNTS * p->strips,
                                items / p->team);
    if (p->incoming)
        p->out = ptl_cl_describe_matrix(s->batch->rank, s->state, 0, 1);
    const ptl_cl_launch launch = {
        .kernel = s->with->scan->kernels[0],
        .arguments = p,
        .argument_bytes = sizeof *p,
        .buffers = {call->device->workspace.handle, p->incoming ? s->state->memory->handle : NULL},
        .buffer_count = 2,
        .groups = p->matrices * p->row_tiles,
        .items = items,
        .group_cost = 32 * PTL_CL_BYTE_COST * items * (double)(p->runs + 2) / p->team};
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
}

static bool makes_factor_gradients(const ptl_cl_sweep *s, int role)
{
    return role == PTL_CL_FACTOR_GRADIENTS || s->with->configs[role].makes_d_q;
}

/* For one row of a group. */
static double count_multiplies(const ptl_cl_sweep *s, int role)
{
    const ptl_cl_taylor *p = &s->p;
    const int tile_cols = s->with->configs[role].tile_cols;
    const bool is_factor_gradients = makes_factor_gradients(s, role);
    const double all = (double)s->terms.count * (double)s->terms.sharers;
    const double own = p->is_causal ? (double)p->segment_tokens * (double)s->terms.sharers : 0;
    const double direct = p->is_direct ? all : fmax(own, all / DOUBTFUL_SLICES);
    const double strip = (is_factor_gradients ? p->width * tile_cols : p->features) * STRIP +
                         direct * (p->width + STRIP + (is_factor_gradients ? tile_cols : 0));
    return strip * (is_factor_gradients || role == PTL_CL_WEIGH ? p->strips : 1);
}

/* The weights come first, since the queries' gradients need them. */
static portile_status launch_rows(ptl_cl_call *call, ptl_cl_sweep *s, int64_t first, int64_t end)
{
    ptl_cl_taylor *p = &s->p;
    p->first_row = first;
    for (int role = PTL_CL_ANSWER; role < PTL_CL_TAYLOR_ROLES && first < end; role++) {
        const ptl_cl_taylor_config *config = &s->with->configs[role];
        const int64_t cols = makes_factor_gradients(s, role) ? p->width : p->cols;
        if (!s->results[role])
            continue;
        const int64_t across = role == PTL_CL_WEIGH ? 1 : ptl_ceil_div(cols, config->tile_cols);
        p->out = ptl_cl_describe_rows(s->batch, s->results[role], cols);
        p->out.inner_major = true;
        p->out_dtype = s->results[role]->dtype;
        p->row_tiles = ptl_ceil_div(end - first, ptl_cl_taylor_group_rows(config));
        PTL_TRY(launch_role(call, s, role, across * s->rows.sharers * p->row_tiles,
                            count_multiplies(s, role)));
    }
    return PORTILE_OK;
}

/* The rows of the segments whose first slot is in the round. */
static portile_status launch_causal_rows(ptl_cl_call *call, ptl_cl_sweep *s)
{
    const ptl_cl_taylor *p = &s->p;
    const int64_t first = ptl_ceil_div(p->first_slot, s->terms.sharers);
    const int64_t end = ptl_ceil_div(p->first_slot + p->slots, s->terms.sharers);
    return launch_rows(
        call, s, (p->is_reversed ? p->segments - end : first) * p->segment_tokens,
        ptl_min((p->is_reversed ? p->segments - first : end) * p->segment_tokens, s->rows.count));
}

/* A long run spares the scan most of its traffic, but must leave enough groups for the device. */
static int choose_run(const ptl_cl_device *device, const ptl_cl_sweep *s)
{
    const ptl_cl_taylor *p = &s->p;
    if (!has_runs(s))
        return 1;
    if (device->forced.tiles_per_launch)
        return 2;
    const int64_t groups = p->matrices * p->slots * p->strips * feature_tiles(s);
    int slots = 1;
    while (2 * slots * p->segment_tokens <= LONGEST_SEGMENT &&
           groups >= 2 * slots * SUMMING_OCCUPANCY * device->hardware.info.compute_units)
        slots *= 2;
    return slots;
}

/* With no terms there is still one round, which clears the total or copies the state. */
portile_status ptl_cl_launch_sweep(ptl_cl_call *call, ptl_cl_sweep *s)
{
    ptl_cl_taylor *p = &s->p;
    const int64_t slots = p->segments * s->terms.sharers;
    const bool answers_by_rounds = p->is_causal && !p->is_direct;
    for (p->first_slot = 0; p->matrix_floats > 0;) {
        p->slots = ptl_min(s->round_slots, slots - p->first_slot);
        p->run_slots = choose_run(call->device, s);
        p->runs = ptl_ceil_div(p->slots, p->run_slots);
        if (p->slots > 0)
            PTL_TRY(launch_role(call, s, summing_role(s), p->runs * p->strips * feature_tiles(s),
                                (double)p->run_slots * p->segment_tokens * STRIP));
        PTL_TRY(launch_scan(call, s));
        if (answers_by_rounds)
            PTL_TRY(launch_causal_rows(call, s));
        p->first_slot += p->slots;
        if (p->first_slot == slots)
            break;
    }
    return answers_by_rounds ? PORTILE_OK : launch_rows(call, s, 0, s->rows.count);
}
