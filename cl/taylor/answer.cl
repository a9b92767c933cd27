/* Multiplies a tile of rows' features by a state, and adds the direct terms. With queries as the
 * rows that is the forward result. With keys, and a state of the queries and d_out, it is d_v.
 *
 * If a query is doubtful, its tile makes a second, careful pass. */
#include "cl/taylor/direct.cl"
#include "cl/taylor/doubts.cl"
#include "cl/taylor/state_steps.cl"

#define HAS_QUERIES (ROLE != PTL_CL_VALUE_GRADIENTS)

INLINE int feature_in_step(const ptl_cl_taylor *p, const task *t, int step, int row)
{
    return step * STEP + row < p->features ? step * STEP + row : -1;
}

/* `places` are those of the two quads. A pair that stands twice counts half, as a square does. */
INLINE void make_pair_features(const ptl_cl_taylor *p, const __local shared_memory *shared,
                               int fragment, int2 places, float *features)
{
    const float weight = p->rows.mantissa * p->rows.mantissa * (places.x == places.y ? 0.5f : 1);
    const uint first_col = acc_coord(0).y;
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const __local float *factors =
            shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))];
        const int a = first_col / 4 + acc_col_distance(i) / 4,
                  b = first_col % 4 + acc_col_distance(i) % 4;
        float2 two =
            weight * factors[places.x + a] * *(const __local float2 *)(factors + places.y + b);
        /* k_cross_mm has no squares, which may overflow where its pairs don't. */
        if (PAIRS_ONLY)
            two = places.x + a == places.y + b + (int2)(0, 1) ? 0 : two;
        vstore2(two, i / 2, features);
    }
}

INLINE void make_linear_features(const ptl_cl_taylor *p, const __local shared_memory *shared,
                                 int fragment, int first, float *features)
{
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const __local float *factors =
            shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))];
        const int place = min(first + acc_coord(i).y, place_of_one(p) + 2);
        vstore2(p->rows.mantissa * *(const __local float2 *)(factors + place), i / 2, features);
    }
}

INLINE void multiply_slab(const ptl_cl_taylor *p, const task *t,
                          const __local shared_memory *shared, __local stage *from, int k, int slab,
                          int2 places, int stacks, float *acc, float *denominators)
{
    const int linear = 16 * (slab - count_pair_slabs(p));
    float features[STACK];
    if (linear < 0 || PAIRS_ONLY) {
        UNROLL_CALLS(i, t->fragments,
                     make_pair_features(p, shared, i, places, features + i * ACC_SIZE));
    } else {
        UNROLL_CALLS(i, t->fragments,
                     make_linear_features(p, shared, i, linear, features + i * ACC_SIZE));
    }
    frag_a lefts[PARTS][ROW_FRAGMENTS];
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        const float *own = features + fragment * ACC_SIZE;
        float2 sums[ACC_ROWS] = {0};
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2)
            sums[acc_row(i)] += vload2(0, own + i) * own_two(&from->last_col[k], i);
        UNROLL
        for (int row = 0; row < ACC_ROWS; row++)
            denominators[fragment * ACC_ROWS + row] += sums[row].x + sums[row].y;
        make_left(lefts, fragment, own, PARTS);
    }
    UNROLL_ON_GPU
    for (int stack = 0; stack < stacks; stack++)
        multiply_floats(acc + stack * STACK, lefts, t->fragments, PARTS, state_in(from, t->item),
                        16 * stack, k, PARTS == 3 || WIDTH > 64 ? APART : QUICKLY);
}

/* Ends in a barrier, after which the stages are free. */
INLINE void multiply_state(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                           const __global float *state, int slabs, float *acc, float *denominators)
{
    const int stacks = count_stacks(p->cols - t->first_col, STRIP);
    state_step s;
    if (slabs > 0)
        s = start_state(p, t, state, t->first_col);
    int2 places = 0;
    NO_UNROLL
    for (int step = 0, slab = 0; slab < slabs; step++) {
        __local stage *current = take_state_step(p, t, shared, &s, step, stacks);
        UNROLL_ON_GPU
        for (int k = 0; k < STEP; k += 16, slab++) {
            if (t->has_rows && WARP_NEEDS(!PAIRS_ONLY || slab < slabs))
                multiply_slab(p, t, shared, current, k, slab, places, stacks, acc, denominators);
            if (!PAIRS_ONLY || slab + 1 < slabs)
                places = places.x < places.y ? places + (int2)(4, 0) : (int2)(0, places.y + 4);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Makes the DUE rows READY, but for the doubtful ones if a careful pass can follow. Leaves in
 * shared->word whether one must. */
INLINE void judge_queries(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                          __local evidence *found, const float *denominators, bool has_state,
                          bool is_careful)
{
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS; own++) {
        const float sum = row_sum(denominators[own]);
        if (acc_coord(0).y == 0)
            found->denominators[row_in_group(own)] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWN (row, t->item, t->count) {
        const bool is_due = p->is_direct || !is_careful || shared->stands[row] == DUE;
        const bool is_in_doubt = is_due && has_state && is_doubtful(p, shared, found, row);
        const float denominator = found->denominators[row];
        const bool gives_zero = ROLE == PTL_CL_WEIGH || p->terms.weighing == PTL_CL_BY_MASK;
        shared->multipliers[row] = is_in_doubt || !(denominator < 0x1p126f) ? NAN
                                   : denominator != 0                       ? 1 / denominator
                                   : gives_zero                             ? 0
                                                                            : NAN;
        const bool waits = is_in_doubt && !is_careful && !p->is_never_careful;
        shared->stands[row] = !is_due ? DONE : waits ? DUE : READY;
        if (waits)
            shared->word = true;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void admit_keys(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared)
{
    FOR_OWN (row, t->item, t->count) {
        shared->multipliers[row] =
            load_weights(&t->rows, t->first_row + row, true).x * (PAIRS_ONLY ? 2 : 1);
        shared->stands[row] = READY;
    }
}

/* Adds a strip to the READY rows' weights, which tokens.cl describes. */
INLINE void weigh_queries(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                          const float *acc, bool is_careful, __global float2 *weights)
{
    const ptl_cl_matrix *d_out = &p->rows.values;
    UNROLL_ON_GPU
    for (int first = 0; first < STRIP; first += SLAB_COLS) {
        share_sums(t, shared, acc, first);
        FOR_OWN (row, t->item, t->count) {
            const long first_col = t->first_col + first;
            const __global element *from = t->rows.values +
                                           (t->first_row + row) * d_out->outer_stride +
                                           first_col * d_out->inner_stride;
            const float multiplier = shared->multipliers[row];
            const int cols = left_of(first_col, p->cols, SLAB_COLS);
            float4 dots = 0;
            UNROLL_FOUR_ON_CPU
            for (int col = 0; col < SLAB_COLS; col += 4) {
                const uint4 bits = d_out->vector_width >= 4 && cols == SLAB_COLS
                                       ? load_quad(DTYPE, from, col)
                                       : load_strided(DTYPE, from, col * d_out->inner_stride,
                                                      d_out->inner_stride, cols - col);
                if (col < cols)
                    dots += multiplier * take_sums(p, shared, first, (int2)(row, col)) *
                            to_floats(DTYPE, bits);
            }
            if (shared->stands[row] == READY) {
                const float root = sqrt(multiplier);
                const float2 earlier = first_col > 0 ? weights[row] : 0;
                weights[row] = (float2)(is_careful || earlier.x < 0 ? -root : root,
                                        earlier.y - sum_of_four(dots));
            }
        }
    }
}

KERNEL __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void answer(ROWS_PARAMETERS)
{
    __local shared_memory shared;
    __local evidence found;
    task t = FIND_TASK(ROLE == PTL_CL_WEIGH ? 1 : p.strips);
    stage_rows(&p, &t, &shared);
    bool is_careful = p.is_direct, goes_on = true;
    for (uint pass = 0; goes_on; pass++) {
        t.item = veiled_item(pass);
        float acc[RESULTS], denominators[OWN_ROWS] = {0};
        const __global float *state = find_state(&p, &t, is_careful);
        const bool has_state = has_terms(&p, state);
        start_sums(&t, &shared, acc);
        if (HAS_QUERIES && has_state)
            start_evidence(&p, &t, state, &found);
        multiply_state(&p, &t, &shared, state, has_state ? p.features / 16 : 0, acc, denominators);
        if (HAS_QUERIES && has_state)
            note_overflows(&p, &t, state, acc, denominators, &found);
        held_rows held;
        held.first_value_col = 0;
        if (!PAIRS_ONLY)
            add_direct_terms(&p, &t, &shared, &held, state, is_careful, acc, denominators);
        if (HAS_QUERIES)
            judge_queries(&p, &t, &shared, &found, denominators, has_state, is_careful);
        else
            admit_keys(&p, &t, &shared);
        goes_on = HAS_QUERIES && shared.word;
        if (ROLE == PTL_CL_WEIGH)
            weigh_queries(&p, &t, &shared, acc, is_careful,
                          (__global float2 *)t.rows.weights + t.first_row);
        else
            store_rows(&p, &t, &shared, acc, p.cols, out);
        is_careful = goes_on || p.is_direct;
        if (ROLE == PTL_CL_WEIGH && !goes_on) {
            t.first_col += STRIP;
            goes_on = t.first_col < p.cols;
        }
    }
}
