/* Multiplies a tile of rows' features by a state, and adds the direct terms. With queries as the
 * rows that is the forward result. With keys, and a state of the queries and d_out, it is d_v.
 *
 * If a query is doubtful, its tile makes a second, careful pass. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/doubts.cl"
#include "cl/taylor/mend_rows.cl"
#include "cl/taylor/results.cl"
#include "cl/taylor/row_features.cl"

#define HAS_QUERIES (ROLE != PTL_CL_VALUE_GRADIENTS)

/* For the slab in a stage's rows from k on. Returns the next slab's places. */
INLINE int2 make_features(const ptl_cl_taylor *p, const task *t,
                          const __local shared_memory *shared, __local stage *from, int k,
                          int2 places, float *features, float *sums)
{
    places = make_slab(p, t, shared, places, features);
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++)
        add_row_dots(sums + fragment * ACC_ROWS, features + fragment * ACC_SIZE, &from->last_col[k],
                     true);
    return places;
}

/* Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           state_step *s, int slabs, float *acc, float *denominators)
{
    const product_size size = {t->fragments, DEPTH, count_stacks(p->cols - t->first_col, STRIP),
                               PARTS};
    int2 places = 0;
    IN_MEMORY(totals, RESULTS, t->item - ITEM);
    NO_UNROLL
    for (int step = 0; step * (STEP / 16) < slabs; step++) {
        __local stage *current = take_state_step(p, t, shared, s, step, size.stacks);
        float sums[OWN_ROWS] = {0};
        UNROLL_ON_GPU
        for (int k = 0; t->has_rows && k < STEP; k += 16 * DEPTH) {
            float features[DEPTH * STACK];
            UNROLL_CALLS(i, DEPTH,
                         places = make_features(p, t, shared, current, k + 16 * i, places,
                                                features + i * STACK, sums));
            multiply_unsplit(acc, features, size, state_in(t, current), k,
                             WIDTH > 64 ? APART : SUMMING);
        }
        UNROLL_ON_GPU
        for (int own = 0; own < t->fragments * ACC_ROWS; own++)
            denominators[own] += sums[own];
        if (WIDTH > 16)
            limit_running_sums(totals, acc, RESULTS, step + 1, false,
                               (step + 1) * (STEP / 16) >= slabs, false);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* After the state is multiplied. */
INLINE void note_overflows(const ptl_cl_taylor *p, const task *t, row_state state, const float *acc,
                           const float *denominators, __local evidence *to)
{
    bool is_suspect = has_non_finite(denominators, OWN_ROWS);
    UNROLL_CALLS(i, TILE_COLS / 16, is_suspect |= has_non_finite(acc + i * STACK, STACK));
    if (!is_suspect)
        return;
    /* In memory, the loop needn't be unrolled. */
    IN_MEMORY(sums, RESULTS, t->item - ITEM);
    UNROLL_ON_GPU
    for (int i = 0; i < RESULTS; i++)
        sums[i] = acc[i];
    NO_UNROLL
    for (int i = 0; i < RESULTS; i++) {
        if (!isfinite(sums[i]) &&
            has_finite_sum(p, state, t->first_col, i / STACK * 16 + acc_coord(i % ACC_SIZE).y))
            to->overflows[row_in_group(i % STACK / ACC_SIZE * ACC_ROWS + acc_row(i % ACC_SIZE))] =
                true;
    }
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++) {
        if (!isfinite(denominators[own]))
            to->overflows[row_in_group(own)] = true;
    }
}

INLINE void judge_queries(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                          const __local evidence *found, bool has_state, bool is_careful)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWN (row, t->item, t->count)
        judge_query(p, shared, found, row, 0, has_state, is_careful);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void admit_keys(const task *t, __local shared_memory *shared)
{
    FOR_OWN (row, t->item, t->count)
        set_multiplier(shared, row,
                       load_weights(&t->rows, t->first_row + row, true).x * (PAIRS_ONLY ? 2 : 1),
                       READY);
}

CAPPED_KERNEL void answer(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    __local evidence found;
    task t = FIND_TASK(p.strips);
    t.trades = shared.trades;
    weigh_cells(&p, &shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        t.item = veiled_item(pass);
        /* All the first loads are under way before any is waited for. NVIDIA's assembler waits for
         * the counts at once, so they come last. */
        const uint16 early_rows = pass == 0 ? start_rows(&p, &t) : 0;
        const row_state state = find_state(&p, &t, is_careful);
        const float4 early_sums = load_sums(&p, state, t.item);
        state_step first_step = start_state(&p, &t, state, t.first_col);
        const state_counts counts = load_counts(&p, state);
        if (pass == 0) {
            start_mending(&shared);
            stage_rows(&p, &t, early_rows, &shared);
        }
        float acc[RESULTS] = {0}, denominators[OWN_ROWS] = {0};
        start_pass(&t, &shared);
        if (HAS_QUERIES)
            start_evidence(&p, &t, state, early_sums, &found);
        multiply_state(&p, &t, &shared, &first_step, has_any(counts.terms) ? p.features / 16 : 0,
                       acc, denominators);
        if (HAS_QUERIES && has_any(counts.terms))
            note_overflows(&p, &t, state, acc, denominators, &found);
        held_rows held;
        held.first_value_col = 0;
        if (!PAIRS_ONLY)
            add_direct_terms(&p, &t, &shared, &held, !HAS_QUERIES && has_any(counts.doubtful),
                             is_careful, acc, denominators);
        if (HAS_QUERIES) {
            share_row_sums(&t, denominators, found.denominators);
            judge_queries(&p, &t, &shared, &found, has_any(counts.terms), is_careful);
        } else {
            admit_keys(&t, &shared);
            /* A sum of tiny d_out is tiny too. */
            if (MENDS && !PAIRS_ONLY)
                suspect_below(&shared.inputs, range_of_sixteen(acc[0]), SMALLEST_SPLIT);
        }
        goes_on = HAS_QUERIES && shared.needs_careful_pass;
        store_rows(&p, &t, &shared, acc, p.cols, out);
        is_careful = goes_on || p.is_direct;
    }
    mend_rows(&p, &t, &shared, out);
}
