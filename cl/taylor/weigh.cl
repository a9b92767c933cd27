/* The queries' weights for the backward pass, which tokens.cl describes. They need each query's
 * denominator, and its d_out times its numerators. d_out multiplies the state and the terms' values
 * first, so the numerators are never made, and no feature is split into parts.
 *
 * If a query is doubtful, its tile makes a second, careful pass. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/mend_rows.cl"
#include "cl/taylor/query_weights.cl"
#include "cl/taylor/row_features.cl"

/* For the slab in a stage's rows from k on. Returns the next slab's places. */
INLINE int2 add_slab(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                     __local stage *from, int k, int2 places, const float *dots, float *numerators,
                     float *denominators)
{
    float features[STACK];
    places = make_slab(p, t, shared, places, features);
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        const float *own = features + fragment * ACC_SIZE;
        add_row_products(numerators + fragment * ACC_ROWS, own, dots + fragment * ACC_SIZE);
        add_row_dots(denominators + fragment * ACC_ROWS, own, &from->last_col[k], true);
    }
    return places;
}

/* Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           held_rows *held, state_step *s, int features, float *numerators,
                           float *denominators)
{
    const int stacks = count_stacks(p->cols - held->first_value_col, STRIP);
    int2 places = 0;
    NO_UNROLL
    for (uint step = 0; step * STATE_STEP < features; step++) {
        __local stage *current = take_state_step(p, t, shared, s, step, stacks);
        if (!t->has_rows)
            continue;
        float dots[STATE_STEP / 16 * STACK];
        multiply_values(p, held, (int2)(0, t->fragments), state_in(t, current), current->last_col,
                        dots);
        float products[OWN_ROWS] = {0}, sums[OWN_ROWS] = {0};
        UNROLL_CALLS(i, STATE_STEP / 16,
                     places = add_slab(p, t, shared, current, 16 * i, places, dots + i * STACK,
                                       products, sums));
        UNROLL_ON_GPU
        for (int own = 0; own < t->fragments * ACC_ROWS; own++) {
            numerators[own] += products[own];
            denominators[own] += sums[own];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

CAPPED_KERNEL void weigh(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    __local evidence found;
    __local float row_numerators[GROUP_ROWS];
    task t = FIND_TASK(1);
    t.trades = shared.trades;
    weigh_cells(&p, &shared);
    start_mending(&shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        const row_state state = find_state(&p, &t, is_careful);
        const state_counts counts = load_counts(&p, state);
        float all_numerators[OWN_ROWS] = {0}, denominators[OWN_ROWS];
        NO_UNROLL
        for (long col = 0; col == 0 || col < p.cols; col += STRIP) {
            t.item = veiled_item(col / STRIP);
            const float4 early_sums = load_sums(&p, state, t.item);
            state_step first_step = start_state(&p, &t, state, col);
            held_rows held;
            hold_rows(&p, &t, &shared, col, &held);
            if (col == 0)
                start_evidence(&p, &t, state, early_sums, &found);
            float numerators[OWN_ROWS] = {0};
            UNROLL_CALLS(own, OWN_ROWS, denominators[own] = 0);
            multiply_state(&p, &t, &shared, &held, &first_step,
                           has_any(counts.terms) ? p.features : 0, numerators, denominators);
            note_strip(&p, &t, state, &held, numerators, denominators, &found);
            add_direct_terms(&p, &t, &shared, &held, false, is_careful, numerators, denominators);
            UNROLL_CALLS(own, OWN_ROWS, all_numerators[own] += numerators[own]);
        }
        store_weights(&p, &t, &shared, &found, row_numerators, all_numerators, denominators,
                      has_any(counts.terms), is_careful);
        is_careful = goes_on = shared.needs_careful_pass;
    }
    mend_rows(&p, &t, &shared, out);
}
