/* Taylor attention in rounds, each of as many strips and segments as the work space holds. */
#include "taylor.h"

#include "arguments.h"
#include "cl/runtime/buffers.h"
#include "cl/runtime/llvmpipe.h"
#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"
#include "cl/sources.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SUM_KEYS, ADD_STATES, ANSWER };

enum {
    KEY_ITEMS = 160, /* the features of width 16, in whole warps */
    MMA_WIDTH = 16,
    MMA_CAUSAL_SEGMENT = 256,
    KEY_OCCUPANCY = 3,
    SHORTEST_SEGMENT = 128,
    LONGEST_SEGMENT = 1024,       /* rounding errors grow with a running sum */
    MOST_SEGMENTS_A_ROUND = 8192, /* one work-item walks them all */
};

/* These kernels reach about a third of a GPU's plain rate. */
#define MULTIPLY_COST 3.0

/* Wider queries make smaller tiles, which keeps each kernel within 32 KiB of local memory. A causal
 * segment grows with the state that is stored for it. */
static const struct width_class {
    int max_width, step, queries, causal_segment;
    int nvidia_registers[2]; /* for plain work, and with the causal mask or mma */
} classes[] = {{16, 16, 128, 128, {128, 168}},
               {32, 16, 128, 256, {168, 168}},
               {64, 16, 64, 512, {168, 200}},
               {128, 16, 32, 1024, {255, 255}},
               {PTL_TAYLOR_MAX_WIDTH, 8, 16, 1024, {255, 255}}};

static const struct width_class *class_of(int width)
{
    const struct width_class *found = classes;
    while (found->max_width < width)
        found++;
    return found;
}

ptl_cl_spec ptl_cl_taylor_spec(const ptl_cl_hardware *hardware, int max_items,
                               const ptl_cl_taylor_traits *traits, bool for_queries)
{
    const struct width_class *sizes = class_of(traits->width);
    const bool masks = for_queries && traits->is_causal;
    int items = for_queries || max_items < KEY_ITEMS ? sizes->queries : KEY_ITEMS;
    while (items > max_items && items > sizes->step)
        items /= 2;
    int registers = traits->is_aligned ? sizes->nvidia_registers[masks || traits->uses_mma] : 255;
    /* Blackwell's kernels spill under Hopper's caps, so one work-group fewer is resident there. */
    if (hardware->nvidia_capability >= 100 && (masks || registers < 168))
        registers = registers < 168 ? 168 : 255;
    const ptl_cl_root *root = for_queries ? &ptl_cl_taylor_queries_root : &ptl_cl_taylor_keys_root;
    ptl_cl_spec spec = {
        .root = traits->uses_mma ? &ptl_cl_taylor_mma_root : root,
        .kernels = {for_queries ? "answer" : "sum_keys", for_queries ? NULL : "add_states"},
        .items = items,
        .nvidia_registers = registers,
        .wants_intel_registers = true};
    ptl_cl_define(&spec, "MAX_WIDTH", sizes->max_width);
    ptl_cl_define(&spec, "STEP", sizes->step);
    ptl_cl_define(&spec, "ITEMS", items);
    ptl_cl_define(&spec, "DTYPE", traits->dtype);
    ptl_cl_define(&spec, "ALIGNED", traits->is_aligned);
    ptl_cl_define(&spec, "CAUSAL", masks);
    ptl_cl_define(&spec, "FOR_KEYS", !for_queries);
    return spec;
}

typedef struct taylor_run {
    ptl_cl_call *call;
    const ptl_taylor *problem;
    const ptl_cl_program *keys, *queries;
    ptl_cl_taylor p;
    ptl_cl_taylor_traits traits;
    int64_t strips, segments, feature_tiles, state_floats;
    int64_t round_strips, round_segments;
} taylor_run;

/* Without a mask, segments are cut so that their groups fill the device a whole number of times. */
static int choose_segment(const taylor_run *c)
{
    const ptl_taylor *problem = c->problem;
    if (problem->is_causal)
        return c->traits.uses_mma ? MMA_CAUSAL_SEGMENT : class_of(problem->width)->causal_segment;
    const int64_t at_once = KEY_OCCUPANCY * c->call->device->hardware.info.compute_units;
    const int64_t fewest = ptl_ceil_div(problem->keys, LONGEST_SEGMENT);
    const int64_t groups_each = c->strips * c->feature_tiles;
    if (fewest == 0 || fewest > at_once || groups_each > at_once)
        return LONGEST_SEGMENT;
    const int64_t segments = ptl_ceil_div(fewest * groups_each, at_once) * at_once / groups_each;
    const int step = class_of(problem->width)->step;
    return (int)ptl_max(ptl_ceil_div(problem->keys, segments * step) * step, SHORTEST_SEGMENT);
}

static ptl_cl_taylor describe(const ptl_taylor *problem)
{
    const ptl_batch *batch = &problem->batch;
    const int step = class_of(problem->width)->step;
    return (ptl_cl_taylor){.q = ptl_cl_describe_rows(batch, &problem->q, problem->width),
                           .k = ptl_cl_describe_rows(batch, &problem->k, problem->width),
                           .v = ptl_cl_describe_rows(batch, &problem->v, problem->cols),
                           .out = ptl_cl_describe_rows(batch, &problem->out, problem->cols),
                           .batch = ptl_cl_describe_batch(batch),
                           .queries = problem->queries,
                           .keys = problem->keys,
                           .cols = problem->cols,
                           .strips_across = ptl_ceil_div(problem->cols, PTL_CL_STRIP_COLS),
                           .width = problem->width,
                           .features =
                               (int)ptl_ceil_div(ptl_taylor_features(problem->width), step) * step,
                           .out_dtype = problem->out.dtype,
                           .is_causal = problem->is_causal,
                           .scale = problem->scale};
}

static ptl_cl_taylor_traits traits_of(const ptl_cl_limits *limits, const ptl_taylor *problem,
                                      const ptl_cl_taylor *p)
{
    const int64_t factors = ptl_min(p->q.vector_width, p->k.vector_width);
    const int64_t values = ptl_min(p->v.vector_width, p->out.vector_width);
    const bool has_near_rows = ptl_max(llabs(p->k.outer_stride), llabs(p->v.outer_stride)) <
                               INT32_MAX / (2 * LONGEST_SEGMENT);
    const bool has_16_bits = problem->q.dtype != PORTILE_F32 && problem->out.dtype != PORTILE_F32;
    return (ptl_cl_taylor_traits){
        .dtype = problem->q.dtype,
        .width = problem->width,
        .is_aligned = !limits->wants_plainest && factors >= 4 && values >= 4,
        .is_causal = problem->is_causal,
        .uses_mma = limits->allows_ptx && limits->max_items >= KEY_ITEMS && has_16_bits &&
                    problem->width == MMA_WIDTH && factors >= 4 && values >= 8 && has_near_rows};
}

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *specs)
{
    taylor_run *c = context;
    c->traits = traits_of(limits, c->problem, &c->p);
    for (int side = 0; side < 2 && limits->max_items >= class_of(c->problem->width)->step; side++)
        specs[side] =
            ptl_cl_taylor_spec(&c->call->device->hardware, limits->max_items, &c->traits, side);
    return PORTILE_OK;
}

static portile_status cut_into_rounds(taylor_run *c)
{
    const ptl_taylor *problem = c->problem;
    ptl_cl_device *device = c->call->device;
    ptl_cl_taylor *p = &c->p;
    c->strips = problem->batch.count * p->strips_across;
    c->feature_tiles = ptl_ceil_div(p->features, c->keys->spec.items);
    c->state_floats = (int64_t)p->features * (PTL_CL_STRIP_COLS + 1);
    p->segment_keys = choose_segment(c);
    c->segments = ptl_ceil_div(problem->keys, p->segment_keys);

    const int64_t state_bytes = c->state_floats * (int64_t)sizeof(float);
    const int64_t states = device->workspace_limit / state_bytes;
    if (states < 2)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "q and k are %d wide, which needs %" PRId64
                        " bytes of work space; the device's workspace_bytes is %" PRId64,
                        problem->width, 2 * state_bytes, device->workspace_limit);
    const int forced = device->forced.tiles_per_launch;
    c->round_segments =
        ptl_min(ptl_min(c->segments, states - 1), forced ? forced : MOST_SEGMENTS_A_ROUND);
    /* A shorter last round would look for any later strip's sum so far in another place. */
    const int64_t fitting_strips =
        c->round_segments < c->segments ? 1 : states / (c->round_segments + 1);
    c->round_strips = ptl_ceil_div(c->strips, ptl_ceil_div(c->strips, fitting_strips));
    return ptl_cl_reserve_workspace(device,
                                    c->round_strips * (c->round_segments + 1) * state_bytes);
}

static portile_status enqueue_kernel(taylor_run *c, int kernel, int64_t groups, int64_t terms)
{
    const ptl_taylor *problem = c->problem;
    cl_mem workspace = c->call->device->workspace.handle;
    cl_mem k = problem->k.memory->handle;
    cl_mem v = problem->v.memory->handle;
    const ptl_cl_launch launches[] = {
        [SUM_KEYS] = {.buffers = {k, v, workspace}, .buffer_count = 3},
        [ADD_STATES] = {.buffers = {workspace}, .buffer_count = 1},
        [ANSWER] = {
            .buffers = {problem->q.memory->handle, k, v, problem->out.memory->handle, workspace},
            .buffer_count = 5}};
    ptl_cl_launch launch = launches[kernel];
    launch.kernel = kernel == ANSWER ? c->queries->kernels[0] : c->keys->kernels[kernel];
    launch.items = (kernel == ANSWER ? c->queries : c->keys)->spec.items;
    launch.arguments = &c->p;
    launch.argument_bytes = sizeof c->p;
    launch.groups = groups;
    launch.group_cost = MULTIPLY_COST * launch.items * PTL_CL_STRIP_COLS * (double)terms;
    return ptl_cl_enqueue_groups(c->call, launch, &c->p.first_group);
}

static portile_status enqueue_answers(taylor_run *c, int64_t first_query, int64_t end_query)
{
    ptl_cl_taylor *p = &c->p;
    p->first_query = first_query;
    p->query_tiles = ptl_ceil_div(end_query - first_query, c->queries->spec.items);
    return enqueue_kernel(c, ANSWER, p->strips * p->query_tiles, p->features + p->segment_keys);
}

/* With no keys there is still one round, which clears the sum. */
static portile_status enqueue_strips(taylor_run *c)
{
    ptl_cl_taylor *p = &c->p;
    const int64_t adders = c->keys->spec.items;
    p->first_segment = 0;
    do {
        p->segments = ptl_min(c->round_segments, c->segments - p->first_segment);
        PTL_TRY(enqueue_kernel(c, SUM_KEYS, p->strips * p->segments * c->feature_tiles,
                               p->segment_keys));
        PTL_TRY(
            enqueue_kernel(c, ADD_STATES, ptl_ceil_div(p->strips * c->state_floats, adders), 1));
        const int64_t first = p->first_segment * p->segment_keys;
        if (p->is_causal)
            PTL_TRY(enqueue_answers(c, first,
                                    ptl_min(first + p->segments * p->segment_keys, p->queries)));
        p->first_segment += p->segments;
    } while (p->first_segment < c->segments);
    return p->is_causal ? PORTILE_OK : enqueue_answers(c, 0, p->queries);
}

static portile_status enqueue(ptl_cl_call *call, const ptl_taylor *problem)
{
    if (call->device->hardware.is_llvmpipe && problem->width > PTL_CL_LLVMPIPE_WIDTH)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "llvmpipe cuts long loops short, so q and k may be %d wide, not %d; use "
                        "another device",
                        PTL_CL_LLVMPIPE_WIDTH, problem->width);
    taylor_run c = {.call = call, .problem = problem, .p = describe(problem)};
    ptl_cl_program *programs[2];
    PTL_TRY(ptl_cl_choose_programs(call->device, choose, &c, 2, programs));
    c.keys = programs[0];
    c.queries = programs[1];
    ptl_note_kernel(ptl_cl_unit_names[c.traits.uses_mma ? PTL_CL_MMA : PTL_CL_FMA],
                    problem->is_causal ? "taylor causal" : "taylor");
    PTL_TRY(cut_into_rounds(&c));
    for (; c.p.first_strip < c.strips; c.p.first_strip += c.round_strips) {
        c.p.strips = ptl_min(c.round_strips, c.strips - c.p.first_strip);
        PTL_TRY(enqueue_strips(&c));
    }
    return PORTILE_OK;
}

portile_status ptl_cl_run_taylor(void *state, const ptl_taylor *problem,
                                 const portile_cl_events *events)
{
    ptl_cl_call call;
    PTL_TRY(ptl_cl_begin_call(state, events, &call));
    return ptl_cl_end_call(&call, enqueue(&call, problem));
}
