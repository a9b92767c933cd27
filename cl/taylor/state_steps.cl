/* Brings a strip of a state to local memory, STEP rows at a time. The including file says which. */
#pragma once

#include "cl/taylor/rows.cl"

/* The feature in a step's row, or -1 for zeros. */
INLINE int feature_in_step(const ptl_cl_taylor *p, const task *t, int step, int row);

typedef struct state_step {
    const __global float *strip, *last_col;
    float16 early;
    float early_last_col;
} state_step;

INLINE float_tile state_in(const task *t, __local stage *in)
{
    return (float_tile){in->tiles, IS_PULL ? STEP : STRIP, IS_PULL ? STRIP : STEP, IS_PULL, PARTS,
                        t->trades, t->item - ITEM};
}

/* A patch's features all exist, or none. */
INLINE float16 load_state_patch(const ptl_cl_taylor *p, const task *t, const state_step *s,
                                int step, int2 corner)
{
    const __global float4 *quads = (const __global float4 *)(s->strip + corner.y);
    const int first = feature_in_step(p, t, step, corner.x);
    float16 patch = 0;
    if (first >= 0)
        patch = (float16)(quads[first * (STRIP / 4)],
                          quads[(IS_PULL ? feature_in_step(p, t, step, corner.x + 1) : first + 1) *
                                (STRIP / 4)],
                          quads[(IS_PULL ? feature_in_step(p, t, step, corner.x + 2) : first + 2) *
                                (STRIP / 4)],
                          quads[(IS_PULL ? feature_in_step(p, t, step, corner.x + 3) : first + 3) *
                                (STRIP / 4)]);
    return patch;
}

INLINE float load_last_col(const ptl_cl_taylor *p, const task *t, const state_step *s, int step,
                           int row)
{
    const int feature = feature_in_step(p, t, step, row);
    return feature >= 0 ? s->last_col[feature] : 0;
}

INLINE void start_state_step(const ptl_cl_taylor *p, const task *t, state_step *s, int step)
{
    if (LOADS_EARLY && (ITEMS <= STEP * STRIP / 16 || ITEM < STEP * STRIP / 16))
        s->early = load_state_patch(p, t, s, step, patch_corner(t->item, STRIP));
    if (LOADS_EARLY && ITEM < STEP)
        s->early_last_col = load_last_col(p, t, s, step, t->item);
}

INLINE state_step start_state(const ptl_cl_taylor *p, const task *t, const __global float *state,
                              long first_col)
{
    state_step s = {state + first_col * p->features, state + last_col_offset(p)};
    if (state)
        start_state_step(p, t, &s, 0);
    return s;
}

/* Returns the stage that has the step, and starts on the next. */
INLINE __local stage *take_state_step(const ptl_cl_taylor *p, const task *t,
                                      __local shared_memory *shared, state_step *s, uint step,
                                      int stacks)
{
    __local stage *to = shared->passing.stages + step % STAGES;
    await_stage();
    FOR_OWN (patch, t->item, STEP * STRIP / 16) {
        const int2 corner = patch_corner(patch, STRIP);
        if (corner.y >= 16 * stacks)
            continue;
        const float16 values =
            LOADS_EARLY && turn == 0 ? s->early : load_state_patch(p, t, s, step, corner);
#if PARTS == 2
        store_two_parts(state_in(t, to), corner, as_uint16(values));
#else
        store_floats(state_in(t, to), corner, values);
#endif
    }
    FOR_OWN (row, t->item, STEP) {
        to->last_col[row] =
            LOADS_EARLY && turn == 0 ? s->early_last_col : load_last_col(p, t, s, step, row);
    }
    publish_floats();
    start_state_step(p, t, s, step + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    return to;
}
