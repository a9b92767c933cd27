/* d_q from a state of the keys, or d_k from one of the queries. With y a row's factors, g its
 * values and S the state, that is the sum over j of y[j] * (g . S[i, j]) for each i.
 *
 * The values stay in registers, and are multiplied by the state's rows for one j at a time. Only
 * then does y[j] come in, so no pair products are made. A group has TILE_COLS of the i. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/factor_steps.cl"
#include "cl/taylor/mend_rows.cl"
#include "cl/taylor/results.cl"

/* Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           held_rows *held, state_step *s, int seconds, float *acc)
{
    const int stacks = count_stacks(p->cols - held->first_value_col, STRIP);
    NO_UNROLL
    for (uint step = 0; step * (STATE_STEP / TILE_COLS) < seconds; step++) {
        __local stage *current = take_state_step(p, t, shared, s, step, stacks);
        if (!t->has_rows)
            continue;
        float dots[STATE_STEP / 16 * STACK];
        multiply_values(p, held, (int2)(0, t->fragments), state_in(t, current), current->last_col,
                        dots);
        UNROLL_CALLS(i, STATE_STEP / 16,
                     add_stack(p, t, shared, step * (STATE_STEP / TILE_COLS) + 16 * i / TILE_COLS,
                               dots + i * STACK, acc + 16 * i % TILE_COLS / 16 * STACK));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Doubtful queries wait for the careful pass. */
INLINE void admit_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       bool is_careful)
{
    FOR_OWN (row, t->item, t->count) {
        const float root = load_weights(&t->rows, t->first_row + row, true).x;
        set_multiplier(shared, row, root * root * (PAIRS_ONLY ? 2 : 1),
                       p->is_direct || (root < 0) == is_careful ? READY : DONE);
        if (root < 0 && !is_careful)
            shared->needs_careful_pass = true;
    }
}

CAPPED_KERNEL void factor_gradients(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    task t = FIND_TASK((p.width - 1) / TILE_COLS + 1);
    t.trades = shared.trades;
    t.listed = shared.listed;
    start_mending(&shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        t.item = veiled_item(pass);
        float acc[RESULTS] = {0}, denominators[OWN_ROWS] = {0};
        const row_state state = find_state(&p, &t, is_careful);
        const state_counts counts = load_counts(&p, state);
        NO_UNROLL
        for (long col = 0; col == 0 || col < p.cols; col += STRIP) {
            t.item = veiled_item(col / STRIP);
            state_step first_step = start_state(&p, &t, state, col);
            held_rows held;
            hold_rows(&p, &t, &shared, col, &held);
            admit_rows(&p, &t, &shared, is_careful);
            multiply_state(&p, &t, &shared, &held, &first_step,
                           has_any(counts.terms) ? count_second_factors(&p) : 0, acc);
            if (!PAIRS_ONLY)
                add_direct_terms(&p, &t, &shared, &held, has_any(counts.doubtful), is_careful, acc,
                                 denominators);
        }
        store_rows(&p, &t, &shared, acc, p.width, out);
        is_careful = goes_on = !PAIRS_ONLY && shared.needs_careful_pass;
    }
    mend_rows(&p, &t, &shared, out);
}
