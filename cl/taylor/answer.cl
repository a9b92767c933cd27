/* Multiplies a tile of rows' features by a state, and adds the direct terms. With queries as the
 * rows that is the forward result. With keys, and a state of the queries and d_out, it is d_v.
 *
 * If a query is doubtful, its tile makes a second, careful pass. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/doubts.cl"
#include "cl/taylor/state_steps.cl"

#define HAS_QUERIES (ROLE != PTL_CL_VALUE_GRADIENTS)

INLINE bool has_feature(const ptl_cl_taylor *p, const task *t, uint step, uint row)
{
    return step * STEP + row < p->features;
}

INLINE uint feature_in_step(const ptl_cl_taylor *p, const task *t, uint step, uint row, uint line)
{
    return step * STEP + row + line;
}

/* A diagonal slab's cell is (slope * first factor + intercept) times the second. A square counts
 * half. k_cross_mm has none, and they may overflow where its pairs don't. */
INLINE void weigh_cells(const ptl_cl_taylor *p, __local shared_memory *shared)
{
    const float mantissa = p->rows.mantissa, lesser = PAIRS_ONLY ? 0 : mantissa;
    FOR_OWN (cell, ITEM, 16) {
        const int above = cell % 4 - cell / 4;
        const bool is_first = cell == LAST_FACTOR_CELL, is_second = above < 0 && !is_first;
        shared->slopes[cell] = above > 0    ? mantissa * mantissa
                               : above == 0 ? mantissa * lesser / 2
                                            : is_first * lesser;
        shared->intercepts[cell] = cell == CONSTANT_CELL ? !PAIRS_ONLY : is_second * lesser;
    }
}

/* `places` are those of the slab's two quads. */
INLINE void make_fragment(const ptl_cl_taylor *p, const __local shared_memory *shared, int fragment,
                          int2 places, bool is_diagonal, float *features)
{
    const uint first_col = acc_coord(0).y;
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const __local float *factors =
            shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))];
        const int a = first_col / 4 + acc_col_distance(i) / 4,
                  b = first_col % 4 + acc_col_distance(i) % 4;
        float2 first = factors[places.x + a];
        float2 second = *(const __local float2 *)(factors + places.y + b);
        if (is_diagonal) {
            first = own_two(shared->slopes, i) * first + own_two(shared->intercepts, i);
            second.x = a % 2 == 1 && b == 0 ? 1 : second.x;
        } else {
            first *= p->rows.mantissa * p->rows.mantissa;
        }
        vstore2(first * second, i / 2, features);
    }
}

/* For the slab in a stage's rows from k on. Returns the next slab's places. One beyond the last
 * meets rows of zeros. */
INLINE int2 make_features(const ptl_cl_taylor *p, const task *t,
                          const __local shared_memory *shared, __local stage *from, int k,
                          int2 places, left_stack lefts, float *sums)
{
    float features[STACK];
    if (places.x < places.y)
        UNROLL_CALLS(i, t->fragments,
                     make_fragment(p, shared, i, places, false, features + i * ACC_SIZE));
    else
        UNROLL_CALLS(i, t->fragments,
                     make_fragment(p, shared, i, places, true, features + i * ACC_SIZE));
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        add_row_dots(sums + fragment * ACC_ROWS, features + fragment * ACC_SIZE, &from->last_col[k],
                     true);
        make_left(lefts, fragment, features + fragment * ACC_SIZE, PARTS);
    }
    return places.x < places.y ? places + (int2)(4, 0) : (int2)(0, places.y + 4);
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
            left_stack lefts[DEPTH];
            UNROLL_CALLS(
                i, DEPTH,
                places = make_features(p, t, shared, current, k + 16 * i, places, lefts[i], sums));
            multiply_floats(acc, lefts, size, state_in(t, current), k,
                            WIDTH > 64 ? APART : SUMMING);
        }
        UNROLL_ON_GPU
        for (int own = 0; own < t->fragments * ACC_ROWS; own++)
            denominators[own] += sums[own];
        if (WIDTH > 16)
            limit_running_sums(totals, acc, RESULTS, step + 1, (step + 1) * (STEP / 16) >= slabs);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void share_row_sums(const task *t, float *sums, __local float *to)
{
    add_up_rows(sums, OWN_ROWS, t->trades);
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS && acc_coord(0).y == 0; own++)
        to[row_in_group(own)] = sums[own];
}

INLINE void share_dots(const ptl_cl_taylor *p, const task *t, const float *acc, __local float *to)
{
    float dots[OWN_ROWS] = {0};
    UNROLL_ON_GPU
    for (int stack = 0; stack < count_stacks(p->cols - t->first_col, STRIP); stack++) {
        UNROLL_ON_GPU
        for (int fragment = 0; fragment < t->fragments; fragment++) {
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += 2) {
                const float2 two = load_two_values(p, t, fragment, t->first_col, stack, i) *
                                   vload2(0, acc + stack * STACK + fragment * ACC_SIZE + i);
                dots[fragment * ACC_ROWS + acc_row(i)] += two.x + two.y;
            }
        }
    }
    share_row_sums(t, dots, to);
}

/* Adds a strip to a query's weights, which tokens.cl describes. */
INLINE void weigh_query(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                        int row, float dot, bool is_careful)
{
    __global float2 *weights = (__global float2 *)t->rows.weights + t->first_row + row;
    const float multiplier = shared->multipliers[row], root = sqrt(multiplier);
    const float2 earlier = t->first_col > 0 ? *weights : 0;
    *weights = (float2)(is_careful || earlier.x < 0 ? -root : root,
                        row >= shared->spoilt_from[0] ? NAN : earlier.y - multiplier * dot);
}

/* Makes the DUE rows READY, but for the doubtful ones if a careful pass can follow. */
INLINE void judge_queries(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                          __local evidence *found, bool has_state, bool is_careful)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWN (row, t->item, t->count) {
        const bool is_due = p->is_direct || !is_careful || shared->stands[row] == DUE;
        const bool is_in_doubt = is_due && has_state && is_doubtful(p, shared, found, row);
        const bool waits = is_in_doubt && !is_careful && !p->is_never_careful;
        const float denominator = found->denominators[row];
        const bool gives_zero = ROLE == PTL_CL_WEIGH || p->terms.weighing == PTL_CL_BY_MASK;
        float multiplier = denominator != 0 ? 1 / denominator : gives_zero ? 0 : NAN;
        if (is_in_doubt || !(denominator < 0x1p126f))
            multiplier = NAN;
        set_multiplier(shared, row, multiplier, !is_due ? DONE : waits ? DUE : READY);
        if (waits)
            shared->needs_careful_pass = true;
        else if (ROLE == PTL_CL_WEIGH && is_due)
            weigh_query(p, t, shared, row, found->dots[ROLE == PTL_CL_WEIGH ? row : 0], is_careful);
    }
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
    task t = FIND_TASK(ROLE == PTL_CL_WEIGH ? 1 : p.strips);
    t.trades = shared.trades;
    weigh_cells(&p, &shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        t.item = veiled_item(pass);
        /* All the first loads are under way before any is waited for. */
        const __global float *state = find_state(&p, &t, is_careful);
        const float2 counts = counts_of(&p, state), early_sums = load_sums(&p, state, t.item);
        state_step first_step = start_state(&p, &t, state, t.first_col);
        if (pass == 0)
            stage_rows(&p, &t, &shared);
        float acc[RESULTS], denominators[OWN_ROWS] = {0};
        start_sums(&t, &shared, acc);
        if (HAS_QUERIES)
            start_evidence(&p, &t, state, early_sums, &found);
        multiply_state(&p, &t, &shared, &first_step, counts.x != 0 ? p.features / 16 : 0, acc,
                       denominators);
        if (HAS_QUERIES && counts.x != 0)
            note_overflows(&p, &t, state, acc, denominators, &found);
        held_rows held;
        held.first_value_col = 0;
        if (!PAIRS_ONLY)
            add_direct_terms(&p, &t, &shared, &held, !HAS_QUERIES && counts.y != 0, is_careful, acc,
                             denominators);
        if (ROLE == PTL_CL_WEIGH)
            share_dots(&p, &t, acc, found.dots);
        if (HAS_QUERIES) {
            share_row_sums(&t, denominators, found.denominators);
            judge_queries(&p, &t, &shared, &found, counts.x != 0, is_careful);
        } else {
            admit_keys(&t, &shared);
        }
        goes_on = HAS_QUERIES && shared.needs_careful_pass;
        if (ROLE != PTL_CL_WEIGH)
            store_rows(&p, &t, &shared, acc, p.cols, out);
        is_careful = goes_on || p.is_direct;
        if (ROLE == PTL_CL_WEIGH && !goes_on) {
            t.first_col += STRIP;
            goes_on = t.first_col < p.cols;
        }
    }
}
