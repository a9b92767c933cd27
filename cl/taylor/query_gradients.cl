/* The work of weigh.cl and d_q in one pass, where a group has all of a query's factors y.
 *
 * With p = d_out . v, and u its weighted mean, d_q is the sum of (1 + s) * (p - u) * k over the
 * denominator. u is known only at the end, so two tiles are summed: one with p, as in
 * factor_gradients.cl, and one with 1 in its place. Over a state's keys, they are the gradients of
 * the numerator and the denominator by y. Both are quadratic in y, so they follow from those.
 *
 * If a query is doubtful, its tile makes a second, careful pass. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/factor_steps.cl"
#include "cl/taylor/mend_rows.cl"
#include "cl/taylor/query_weights.cl"
#include "cl/taylor/results.cl"

/* Adds half of y times a stack of each tile, from column `col` on, to the rows' sums. */
INLINE void add_halves(const ptl_cl_taylor *p, const __local shared_memory *shared, int col,
                       const float *with_values, const float *with_ones, float *numerators,
                       float *denominators)
{
    UNROLL
    for (int i = 0; i < STACK; i += 2) {
        const int own = i / ACC_SIZE * ACC_ROWS + acc_row(i % ACC_SIZE);
        const float2 halves =
            p->rows.mantissa / 2 * own_two(&shared->factors[row_in_group(own)][col], i % ACC_SIZE);
        numerators[own] += halves.x * with_values[i] + halves.y * with_values[i + 1];
        denominators[own] += halves.x * with_ones[i] + halves.y * with_ones[i + 1];
    }
}

/* For a stack of the state's rows, with the factors from `col` on and j. */
INLINE void add_state_stack(const ptl_cl_taylor *p, const task *t,
                            const __local shared_memory *shared, int col, int j, const float *dots,
                            const __local float *last_col, float *acc, float *denominators)
{
    float lasts[STACK];
    UNROLL_CALLS(i, STACK / 2, vstore2(own_two(last_col, 2 * i % ACC_SIZE), i, lasts));
    add_stack(p, t, shared, j, dots, acc + col / 16 * STACK);
    add_stack(p, t, shared, j, lasts, acc + SECOND_TILE + col / 16 * STACK);
    if (j < place_of_one(p))
        return;
    /* The gradients hold the linear terms only half as often as the quadratic ones. */
    if (j == place_of_one(p))
        add_halves(p, shared, col, dots, lasts, acc + NUMERATORS, denominators);
    if (j == place_of_one(p) + 1 && col + acc_coord(0).y == 0) {
        UNROLL
        for (int own = 0; own < OWN_ROWS; own++) {
            acc[NUMERATORS + own] += dots[own / ACC_ROWS * ACC_SIZE + own % ACC_ROWS * 2];
            denominators[own] += lasts[0];
        }
    }
}

/* The sums start at 0. Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           held_rows *held, state_step *s, int seconds, float *acc,
                           float *denominators)
{
    NO_UNROLL
    for (uint step = 0; step * (STATE_STEP / TILE_COLS) < seconds; step++) {
        __local stage *current = take_state_step(p, t, shared, s, step, STRIP / 16);
        if (!t->has_rows)
            continue;
        float dots[STATE_STEP / 16 * STACK];
        multiply_values(p, held, (int2)(0, t->fragments), state_in(t, current), current->last_col,
                        dots);
        UNROLL_CALLS(i, STATE_STEP / 16,
                     add_state_stack(p, t, shared, 16 * i % TILE_COLS,
                                     step * (STATE_STEP / TILE_COLS) + 16 * i / TILE_COLS,
                                     dots + i * STACK, current->last_col + 16 * i, acc,
                                     denominators));
    }
    if (seconds > 0)
        UNROLL_CALLS(i, TILE_COLS / 16,
                     add_halves(p, shared, 16 * i, acc + i * STACK, acc + SECOND_TILE + i * STACK,
                                acc + NUMERATORS, denominators));
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Turns a stack of scores s into 1 + s, and its dots into their products with those. */
INLINE void weigh_stack(const ptl_cl_taylor *p, const term_step *s, int2 some, int first_term,
                        float *scores, float *dots, float *numerators, float *denominators)
{
    float weights[STACK];
    UNROLL
    for (int i = some.x * ACC_SIZE; i < some.y * ACC_SIZE; i++) {
        scores[i] = p->rows.mantissa * scores[i] + 1;
        weights[i] = scores[i] / 2 * scores[i] + 0.5f;
    }
    if (s->is_weighed) {
        apply_term_weights(p, some, s->weights->first + first_term, scores);
        apply_term_weights(p, some, s->weights->first + first_term, weights);
    }
    if (!sees_all(p, s, some)) {
        hide_unseen(p, some, s->ahead + first_term, scores);
        hide_unseen(p, some, s->ahead + first_term, weights);
        hide_unseen(p, some, s->ahead + first_term, dots);
    }
    UNROLL
    for (int i = some.x * ACC_SIZE; i < some.y * ACC_SIZE; i++) {
        const int own = i / ACC_SIZE * ACC_ROWS + acc_row(i % ACC_SIZE);
        numerators[own] += weights[i] * dots[i];
        denominators[own] += weights[i];
        dots[i] *= scores[i];
    }
}

INLINE void add_to_d_q(const ptl_cl_taylor *p, const task *t, const term_step *s, int2 some,
                       float *scores, float *dots, float *acc, float *denominators)
{
    float numerators[OWN_ROWS] = {0}, sums[OWN_ROWS] = {0};
    UNROLL_CALLS(
        i, TERM_STACKS,
        weigh_stack(p, s, some, 16 * i, scores + i * STACK, dots + i * STACK, numerators, sums));
    UNROLL
    for (int own = some.x * ACC_ROWS; own < some.y * ACC_ROWS; own++) {
        acc[NUMERATORS + own] += numerators[own];
        denominators[own] += sums[own];
    }
    add_products(t, s, some, dots, acc);
    add_products(t, s, some, scores, acc + SECOND_TILE);
}

INLINE void subtract_means(const __local shared_memory *shared, float *acc)
{
    UNROLL
    for (int i = 0; i < TILE_SUMS; i++) {
        const int own = i % STACK / ACC_SIZE * ACC_ROWS + acc_row(i % ACC_SIZE);
        const float mean = shared->multipliers[row_in_group(own)] * acc[NUMERATORS + own];
        acc[i] -= mean * acc[SECOND_TILE + i];
    }
}

CAPPED_KERNEL void query_gradients(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    __local evidence found;
    __local float row_numerators[GROUP_ROWS];
    task t = FIND_TASK(1);
    t.trades = shared.trades;
    t.listed = shared.listed;
    start_mending(&shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        const row_state state = find_state(&p, &t, is_careful);
        const state_counts counts = load_counts(&p, state);
        float acc[RESULTS], denominators[OWN_ROWS];
        IN_MEMORY(totals, SECOND_TILE, p.cols < 0); /* of the strips, which share the rest */
        NO_UNROLL
        for (long col = 0; col == 0 || col < p.cols; col += STRIP) {
            t.item = veiled_item(col / STRIP);
            const float4 early_sums = load_sums(&p, state, t.item);
            state_step first_step = start_state(&p, &t, state, col);
            held_rows held;
            hold_rows(&p, &t, &shared, col, &held);
            if (col == 0)
                start_evidence(&p, &t, state, early_sums, &found);
            UNROLL_CALLS(i, RESULTS, acc[i] = 0);
            UNROLL_CALLS(own, OWN_ROWS, denominators[own] = 0);
            multiply_state(&p, &t, &shared, &held, &first_step,
                           has_any(counts.terms) ? count_second_factors(&p) : 0, acc, denominators);
            note_strip(&p, &t, state, &held, acc + NUMERATORS, denominators, &found);
            add_direct_terms(&p, &t, &shared, &held, false, is_careful, acc, denominators);
            if (p.cols > STRIP)
                exchange_totals(totals, acc, SECOND_TILE, col > 0, true);
        }
        store_weights(&p, &t, &shared, &found, row_numerators, acc + NUMERATORS, denominators,
                      has_any(counts.terms), is_careful);
        subtract_means(&shared, acc);
        is_careful = goes_on = shared.needs_careful_pass;
        store_rows(&p, &t, &shared, acc, p.width, out);
    }
    mend_rows(&p, &t, &shared, out);
}
