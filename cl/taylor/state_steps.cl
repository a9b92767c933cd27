/* Brings a strip of a state to local memory, STATE_STEP rows at a time. The including file says
 * which. */
#pragma once

#include "cl/taylor/row_state.cl"

/* Whether a step's row has a feature, and not zeros. Rows from a multiple of four on agree. */
INLINE bool has_feature(const ptl_cl_taylor *p, const task *t, uint step, uint row);

/* That of a patch's line, from the patch's first row. */
INLINE uint feature_in_step(const ptl_cl_taylor *p, const task *t, uint step, uint row, uint line);

#define STATE_PATCHES (STATE_STEP * STRIP / 16)
#define STATE_TURNS EARLY_TURNS(STATE_STEP)

#if STATE_STEP > 32
#define FOR_OWN_STATE_PATCH FOR_OWN_UNROLLED
#else
#define FOR_OWN_STATE_PATCH FOR_OWN
#endif

/* To find a factor gradient's features takes longer than to load them. So one work-item finds each
 * row's two steps ahead, and lists it for all. The widest kernels would spill for it. */
#define LISTS_FEATURES (FACTOR_GRADIENTS && ITEMS >= STATE_STEP && WIDTH <= 64)
#define NO_FEATURE UINT_MAX

/* What a work-item has of a step of one state. */
typedef struct state_share {
    float16 patches[STATE_TURNS];
    float last_col;
} state_share;

typedef struct state_step {
    row_state of;
    long strip;
    state_share early, early_rest;
} state_step;

INLINE float_tile state_in(const task *t, __local stage *in)
{
    return (float_tile){in->tiles,
                        HAS_VALUES ? STATE_STEP : STRIP,
                        HAS_VALUES ? STRIP : STATE_STEP,
                        HAS_VALUES,
                        PARTS,
                        t->trades,
                        t->item - ITEM};
}

INLINE float16 load_state_patch(const ptl_cl_taylor *p, const task *t, const __global float *strip,
                                int step, int patch)
{
    const int2 corner = patch_corner(patch, STRIP);
    const __global float4 *quads = (const __global float4 *)(strip + corner.y);
    float4 lines[4] = {0};
    if (has_feature(p, t, step, corner.x))
        UNROLL_CALLS(
            i, 4, lines[i] = quads[(size_t)feature_in_step(p, t, step, corner.x, i) * (STRIP / 4)]);
    return (float16)(lines[0], lines[1], lines[2], lines[3]);
}

INLINE float load_last_col(const ptl_cl_taylor *p, const task *t, const __global float *sums,
                           int step, uint row)
{
    return has_feature(p, t, step, row)
               ? (sums + last_col_offset(p))[feature_in_step(p, t, step, row & -4, row % 4)]
               : 0;
}

INLINE void load_share(const ptl_cl_taylor *p, const task *t, const __global float *sums,
                       long strip, int step, state_share *to)
{
    UNROLL
    for (int turn = 0; turn < STATE_TURNS; turn++) {
        if ((turn + 1) * ITEMS <= STATE_PATCHES || turn * ITEMS + ITEM < STATE_PATCHES)
            to->patches[turn] = load_state_patch(p, t, sums + strip, step, turn * ITEMS + t->item);
    }
    if (ITEM < STATE_STEP)
        to->last_col = load_last_col(p, t, sums, step, t->item);
}

/* The second half of the group does it, as the first loads the last column. */
INLINE void list_features(const ptl_cl_taylor *p, const task *t, uint step)
{
    const uint row = (t->item + ITEMS / 2) % ITEMS;
    if (row < STATE_STEP)
        t->listed[step % 2 * STATE_STEP + row] =
            has_feature(p, t, step, row) ? feature_in_step(p, t, step, row & -4, row % 4)
                                         : NO_FEATURE;
}

/* Those of a work-item's share. */
typedef struct listed_features {
    uint4 patches[STATE_TURNS];
    uint last_col;
} listed_features;

INLINE listed_features read_list(const task *t, uint step)
{
    const __local uint *listed = t->listed + step % 2 * STATE_STEP;
    listed_features own = {.last_col = listed[(uint)t->item % STATE_STEP]};
    UNROLL
    for (int turn = 0; turn < STATE_TURNS; turn++) {
        const uint row = patch_corner(turn * ITEMS + t->item, STRIP).x;
        own.patches[turn] = *(const __local uint4 *)(listed + row % STATE_STEP);
    }
    return own;
}

INLINE void load_listed_share(const ptl_cl_taylor *p, const task *t, const __global float *sums,
                              long strip, const listed_features *own, state_share *to)
{
    UNROLL
    for (int turn = 0; turn < STATE_TURNS; turn++) {
        const int2 corner = patch_corner(turn * ITEMS + t->item, STRIP);
        const uint4 four = own->patches[turn];
        const uint features[4] = {four.x, four.y, four.z, four.w};
        const __global float4 *quads = (const __global float4 *)(sums + strip + corner.y);
        float4 lines[4] = {0};
        if (four.x != NO_FEATURE && corner.x < STATE_STEP)
            UNROLL_CALLS(i, 4, lines[i] = quads[(size_t)features[i] * (STRIP / 4)]);
        to->patches[turn] = (float16)(lines[0], lines[1], lines[2], lines[3]);
    }
    if (ITEM < STATE_STEP)
        to->last_col = own->last_col != NO_FEATURE ? (sums + last_col_offset(p))[own->last_col] : 0;
}

INLINE void start_listed_step(const ptl_cl_taylor *p, const task *t, state_step *s, int step,
                              const listed_features *own)
{
    load_listed_share(p, t, s->of.sums, s->strip, own, &s->early);
    if (has_rest(s->of))
        load_listed_share(p, t, s->of.sums + s->of.rest, s->strip, own, &s->early_rest);
    list_features(p, t, step + 1);
}

INLINE void start_state_step(const ptl_cl_taylor *p, const task *t, state_step *s, int step)
{
    if (LOADS_EARLY)
        load_share(p, t, s->of.sums, s->strip, step, &s->early);
    if (LOADS_EARLY && has_rest(s->of))
        load_share(p, t, s->of.sums + s->of.rest, s->strip, step, &s->early_rest);
}

INLINE state_step start_state(const ptl_cl_taylor *p, const task *t, row_state state,
                              long first_col)
{
    state_step s = {state, first_col * p->features};
    if (state.sums)
        start_state_step(p, t, &s, 0);
    if (LISTS_FEATURES)
        list_features(p, t, 1);
    return s;
}

INLINE float16 take_state_patch(const ptl_cl_taylor *p, const task *t, const state_step *s,
                                int step, int patch, int turn)
{
    const bool is_early = LOADS_EARLY && turn < STATE_TURNS;
    const __global float *strip = s->of.sums + s->strip;
    float16 values = is_early ? s->early.patches[turn % STATE_TURNS]
                              : load_state_patch(p, t, strip, step, patch);
    if (HAS_RUNS && is_early)
        values += s->early_rest.patches[turn % STATE_TURNS];
    else if (has_rest(s->of))
        values += load_state_patch(p, t, strip + s->of.rest, step, patch);
    return values;
}

INLINE float take_last_col(const ptl_cl_taylor *p, const task *t, const state_step *s, int step,
                           int row, bool is_early)
{
    float value = is_early ? s->early.last_col : load_last_col(p, t, s->of.sums, step, row);
    if (HAS_RUNS && is_early)
        value += s->early_rest.last_col;
    else if (has_rest(s->of))
        value += load_last_col(p, t, s->of.sums + s->of.rest, step, row);
    return value;
}

#if ITEMS == 1
INLINE float16 gather_patch(const __global float4 *const *lines, long across)
{
    return (float16)(lines[0][across], lines[1][across], lines[2][across], lines[3][across]);
}

/* A CPU goes along the rows, and so finds each one's feature once. */
INLINE void stage_state(const ptl_cl_taylor *p, const task *t, const state_step *s, uint step,
                        int stacks, float_tile to)
{
    NO_UNROLL
    for (int row = 0; row < STATE_STEP; row += 4) {
        const bool exists = has_feature(p, t, step, row);
        const __global float4 *lines[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            lines[i] = (const __global float4 *)(s->of.sums + s->strip) +
                       (exists ? (size_t)feature_in_step(p, t, step, row, i) * (STRIP / 4) : 0);
        NO_UNROLL
        for (int across = 0; across < 4 * stacks; across++) {
            float16 patch = exists ? gather_patch(lines, across) : 0;
            if (exists && has_rest(s->of))
                patch += gather_patch(lines, across + s->of.rest / 4);
            store_floats(to, (int2)(row, 4 * across), patch, 4);
        }
    }
}
#else
INLINE void stage_state(const ptl_cl_taylor *p, const task *t, const state_step *s, uint step,
                        int stacks, float_tile to)
{
    FOR_OWN_STATE_PATCH (patch, t->item, STATE_PATCHES) {
        const int2 corner = patch_corner(patch, STRIP);
        const float16 values = take_state_patch(p, t, s, step, patch, turn);
#if PARTS == 2
        store_two_parts(to, corner, as_uint16(values));
#else
        store_floats(to, corner, values, 4);
#endif
    }
}
#endif

/* Returns the stage that has the step, and starts on the next. */
INLINE __local stage *take_state_step(const ptl_cl_taylor *p, const task *t,
                                      __local shared_memory *shared, state_step *s, uint step,
                                      int stacks)
{
    __local stage *to = shared->passing.stages + step % STAGES;
    await_stage();
    /* Read early, or the next loads would wait for it. */
    const listed_features next = LISTS_FEATURES ? read_list(t, step + 1) : (listed_features){0};
    stage_state(p, t, s, step, stacks, state_in(t, to));
    FOR_OWN (row, t->item, STATE_STEP) {
        const float last = take_last_col(p, t, s, step, row, LOADS_EARLY && turn == 0);
        to->last_col[row] = last;
        /* See describe_pair(). */
        if (MENDS && PAIRS_ONLY && last < 0)
            shared->inputs.has_suspect = true;
    }
    publish_floats();
    if (LISTS_FEATURES)
        start_listed_step(p, t, s, step + 1, &next);
    else
        start_state_step(p, t, s, step + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    return to;
}
