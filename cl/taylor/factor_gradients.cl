/* d_q from a state of the keys, or d_k from one of the queries. With y a row's factors, g its
 * values and S the state, that is the sum over j of y[j] * (g . S[i, j]) for each i.
 *
 * The values stay in registers, and are multiplied by the state's rows for one j at a time. Only
 * then does y[j] come in, so no pair products are made. A group has TILE_COLS of the i. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/state_steps.cl"

INLINE int count_second_factors(const ptl_cl_taylor *p)
{
    return place_of_one(p) + !PAIRS_ONLY;
}

INLINE int feature_in_step(const ptl_cl_taylor *p, const task *t, int step, int row)
{
    const int i = (int)t->first_col + (uint)row % TILE_COLS;
    const int j = step * (STEP / TILE_COLS) + (uint)row / TILE_COLS;
    return i < place_of_one(p) && j < count_second_factors(p) ? feature_of(p, min(i, j), max(i, j))
                                                              : -1;
}

/* Zeros beyond the first `count`. */
INLINE float2 load_two(const __global element *row, int col, long stride, int count)
{
    uint4 bits = 0;
    if (!ALIGNED)
        bits = load_strided(DTYPE, row, col * stride, stride, min(count, 2));
    else if (count > 0 && DTYPE == PTL_CL_F32)
        bits.xy = *(const __global uint2 *)(row + col);
    else if (count > 0)
        bits.x = *(const __global uint *)(row + col);
    if (ALIGNED && DTYPE != PTL_CL_F32)
        bits.xy = (uint2)(bits.x & 0xffff, bits.x >> 16);
    return to_floats(DTYPE, bits).xy;
}

INLINE void hold_values(const ptl_cl_taylor *p, const task *t, long first_col, held_rows *held)
{
    const ptl_cl_matrix *x = &p->rows.values;
    const int cols = left_of(first_col, p->cols, STRIP);
    const __global element *from =
        t->rows.values + t->first_row * x->outer_stride + first_col * x->inner_stride;
    held->first_value_col = first_col;
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS; own++)
        held->last_col[own] = PAIRS_ONLY || first_col > 0
                                  ? 0
                                  : load_weights(&t->rows, t->first_row + row_in_group(own),
                                                 row_in_group(own) < t->count)
                                        .y;
    UNROLL_ON_GPU
    for (int stack = 0; stack < count_stacks(cols, STRIP); stack++) {
        UNROLL_ON_GPU
        for (int fragment = 0; fragment < t->fragments; fragment++) {
            float values[ACC_SIZE];
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += 2) {
                /* Rows beyond the last repeat it, and aren't stored. */
                const int row = min(row_in_group(fragment * ACC_ROWS + acc_row(i)), t->count - 1);
                const int col = 16 * stack + acc_coord(0).y + acc_col_distance(i);
                vstore2(load_two(from + row * x->outer_stride, col, x->inner_stride, cols - col),
                        i / 2, values);
            }
            make_left(held->values[stack], fragment, values, INPUT_PARTS);
        }
    }
}

/* For 16 rows of a step, which have one j. */
INLINE void multiply_rows(const ptl_cl_taylor *p, const task *t,
                          const __local shared_memory *shared, held_rows *held, __local stage *from,
                          int first, int j, int stacks, float *acc)
{
    float dots[STACK];
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2)
            vstore2(PAIRS_ONLY ? 0
                               : own_two(&from->last_col[first], i) *
                                     held->last_col[fragment * ACC_ROWS + acc_row(i)],
                    0, dots + fragment * ACC_SIZE + i);
    }
    UNROLL_ON_GPU
    for (int k = 0; k < stacks; k++)
        multiply_floats(dots, held->values[k], t->fragments, INPUT_PARTS, state_in(from, t->item),
                        first, 16 * k, QUICKLY);
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i++) {
            const float factor = shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))][j];
            acc[fragment * ACC_SIZE + i] +=
                p->rows.mantissa * factor * dots[fragment * ACC_SIZE + i];
        }
    }
}

/* Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           held_rows *held, const __global float *state, float *acc)
{
    const int stacks = count_stacks(p->cols - held->first_value_col, STRIP);
    const int seconds = has_terms(p, state) ? count_second_factors(p) : 0;
    state_step s;
    if (seconds > 0)
        s = start_state(p, t, state, held->first_value_col);
    NO_UNROLL
    for (int step = 0; step * (STEP / TILE_COLS) < seconds; step++) {
        __local stage *current = take_state_step(p, t, shared, &s, step, stacks);
        UNROLL_ON_GPU
        for (int row = 0; t->has_rows && row < STEP; row += 16)
            multiply_rows(p, t, shared, held, current, row,
                          step * (STEP / TILE_COLS) + row / TILE_COLS, stacks,
                          acc + row % TILE_COLS / 16 * STACK);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Doubtful queries wait for the careful pass. Leaves in shared->word whether there are any. */
INLINE void admit_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                       bool is_careful)
{
    FOR_OWN (row, t->item, t->count) {
        const float weight = load_weights(&t->rows, t->first_row + row, true).x;
        shared->multipliers[row] =
            weight * weight * (p->rows.power * p->rows.mantissa) * (PAIRS_ONLY ? 2 : 1);
        shared->stands[row] = p->is_direct || (weight < 0) == is_careful ? READY : DONE;
        if (weight < 0 && !is_careful)
            shared->word = true;
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void factor_gradients(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    task t = FIND_TASK((p.width - 1) / TILE_COLS + 1);
    stage_rows(&p, &t, &shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        t.item = veiled_item(pass);
        float acc[RESULTS], denominators[OWN_ROWS] = {0};
        const __global float *state = find_state(&p, &t, is_careful);
        start_sums(&t, &shared, acc);
        NO_UNROLL
        for (long col = 0; col < p.cols; col += STRIP) {
            held_rows held;
            hold_values(&p, &t, col, &held);
            multiply_state(&p, &t, &shared, &held, state, acc);
            if (!PAIRS_ONLY)
                add_direct_terms(&p, &t, &shared, &held, state, is_careful, acc, denominators);
        }
        admit_rows(&p, &t, &shared, is_careful);
        store_rows(&p, &t, &shared, acc, p.width, out);
        is_careful = goes_on = !PAIRS_ONLY && shared.word;
    }
}
