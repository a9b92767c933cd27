/* Brings a strip of a state to local memory, STEP rows at a time. The including file says which. */
#pragma once

#include "cl/taylor/rows.cl"

/* Whether a step's row has a feature, and not zeros. Rows from a multiple of four on agree. */
INLINE bool has_feature(const ptl_cl_taylor *p, const task *t, uint step, uint row);

/* That of a patch's line, from the patch's first row. */
INLINE uint feature_in_step(const ptl_cl_taylor *p, const task *t, uint step, uint row, uint line);

typedef struct state_step {
    const __global float *strip, *last_col;
    float16 early;
    float early_last_col;
} state_step;

INLINE float_tile state_in(const task *t, __local stage *in)
{
    return (float_tile){in->tiles,
                        FACTOR_GRADIENTS ? STEP : STRIP,
                        FACTOR_GRADIENTS ? STRIP : STEP,
                        FACTOR_GRADIENTS,
                        PARTS,
                        t->trades,
                        t->item - ITEM};
}

INLINE float16 load_state_patch(const ptl_cl_taylor *p, const task *t, const state_step *s,
                                int step, int2 corner)
{
    const __global float4 *quads = (const __global float4 *)(s->strip + corner.y);
    float4 lines[4] = {0};
    if (has_feature(p, t, step, corner.x))
        UNROLL_CALLS(
            i, 4, lines[i] = quads[(size_t)feature_in_step(p, t, step, corner.x, i) * (STRIP / 4)]);
    return (float16)(lines[0], lines[1], lines[2], lines[3]);
}

INLINE float load_last_col(const ptl_cl_taylor *p, const task *t, const state_step *s, int step,
                           uint row)
{
    return has_feature(p, t, step, row)
               ? s->last_col[feature_in_step(p, t, step, row & -4, row % 4)]
               : 0;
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
