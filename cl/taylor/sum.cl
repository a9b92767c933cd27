/* Sums a segment of tokens into a state. A group has GROUP_ROWS features of one strip, and each
 * warp makes its own in registers. */
#include "cl/taylor/tokens.cl"

/* The padding puts neighbouring factors in different banks. */
#define PITCH (STEP + (ACC_RUN == 2 ? 8 : 4))

/* Each factor is times its token's first weight, so a feature is times the square. */
typedef struct stage {
    uchar values[FLOAT_TILE_BYTES(STRIP, STEP, INPUT_PARTS)];
    float factors[WIDTH + 2][PITCH];
} __attribute__((aligned(FLOAT_TILE_ALIGNMENT))) stage;

INLINE float_tile values_in(__local stage *in)
{
    return (float_tile){in->values, STRIP, STEP, false, INPUT_PARTS};
}

INLINE int staged_width(const ptl_cl_taylor *p)
{
    return WIDTH <= 64 ? WIDTH : max(place_of_one(p), 4);
}

/* Neighbours take neighbouring tokens, so that their stores lie in different banks. */
INLINE int2 factor_corner(uint patch)
{
    return patch_corner(patch, STEP).yx;
}

INLINE void start_step(const walk *w, token_tile *factors, token_tile *values)
{
    enum { AHEAD = 4 * STEP };
    start_tile(w, factors);
    start_tile(w, values);
    if (w->step % (AHEAD / STEP) == 0) {
        prefetch_tokens(factors, w->first + AHEAD, min(w->left - AHEAD, AHEAD), ITEM);
        prefetch_tokens(values, w->first + AHEAD, min(w->left - AHEAD, AHEAD), ITEM);
    }
}

INLINE void stage_factors(const ptl_cl_taylor *p, const walk *w, const token_tile *from,
                          const __local step_weights *weights, __local stage *to)
{
    const bool has_queries = p->terms.weighing == PTL_CL_BY_WORKSPACE;
    FOR_OWN (patch, ITEM, STEP * staged_width(p) / 16) {
        const int2 corner = factor_corner(patch);
        float16 x = patch_values(take_patch(w, from, corner, turn == 0, weights)).s048c159d26ae37bf;
        const float4 roots = *(const __local float4 *)&weights->first[corner.x];
        if (has_queries)
            x = p->terms.power * p->terms.mantissa * x * (float16)(roots, roots, roots, roots);
        if (corner.y < place_of_one(p)) {
            *(__local float4 *)&to->factors[corner.y][corner.x] = x.s0123;
            *(__local float4 *)&to->factors[corner.y + 1][corner.x] = x.s4567;
            *(__local float4 *)&to->factors[corner.y + 2][corner.x] = x.s89ab;
            *(__local float4 *)&to->factors[corner.y + 3][corner.x] = x.scdef;
        }
        if (corner.y == 0) {
            *(__local float4 *)&to->factors[place_of_one(p)][corner.x] = roots;
            *(__local float4 *)&to->factors[place_of_one(p) + 1][corner.x] = 0;
        }
    }
}

INLINE void stage_values(const walk *w, const token_tile *from, const __local step_weights *weights,
                         __local stage *to)
{
    FOR_OWN (patch, ITEM, STEP * STRIP / 16) {
        const int2 corner = patch_corner(patch, STRIP);
        if (corner.y < 16 * count_stacks(from->cols, STRIP))
            store_elements(values_in(to), corner, take_patch(w, from, corner, turn == 0, weights));
    }
}

/* For 16 tokens. A lane's rows in one fragment have the same second factor. */
INLINE void make_features(__local stage *from, const __local step_weights *weights, int token,
                          const int2 *pairs, int fragments, left_stack lefts, float *last_col)
{
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < fragments; fragment++) {
        const int first = fragment * ACC_ROWS;
        float features[ACC_SIZE];
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2)
            vstore2(own_two(&from->factors[pairs[first + acc_row(i)].x][token], i) *
                        own_two(&from->factors[pairs[first].y][token], i),
                    i / 2, features);
        add_row_dots(last_col + first, features, &weights->second[token], true);
        make_left(lefts, fragment, features, PARTS);
    }
}

INLINE void store_state(const ptl_cl_taylor *p, __global float *state, int strip, int first_feature,
                        const float *acc, const float *last_col)
{
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++) {
        const int feature = first_feature + row_in_group(own);
        const float sum = row_sum(last_col[own]);
        if (feature >= p->features)
            continue;
        if (strip == 0 && acc_coord(0).y == 0)
            state[last_col_offset(p) + feature] = sum;
        __global float *row =
            state + ((long)strip * p->features + feature) * STRIP + acc_coord(0).y;
        UNROLL_ON_GPU
        for (int run = 0; run < STRIP / 16 * ACC_SIZE / ACC_ROWS; run += ACC_RUN) {
            const int stack = run * ACC_ROWS / ACC_SIZE,
                      i = run * ACC_ROWS % ACC_SIZE + own % ACC_ROWS * 2;
            const float *values = acc + stack * STACK + own / ACC_ROWS * ACC_SIZE + i;
            if (ACC_RUN == 4)
                *(__global float4 *)(row + 16 * stack + acc_col_distance(i)) = vload4(0, values);
            else
                *(__global float2 *)(row + 16 * stack + acc_col_distance(i)) = vload2(0, values);
        }
    }
}

CAPPED_KERNEL void sum(const ptl_cl_taylor p, __global float *workspace,
                       const __global element *term_factors, const __global element *term_values,
                       const __global uchar *term_weights)
{
    __local stage stages[STAGES];
    __local step_weights weight_stages[WEIGHT_STAGES];
    __local uint met;
    ASSUME_ITEMS;
    ordinal matrix = p.first_group + get_group_id(0);
    const int first_feature = take_digit(&matrix, (p.features - 1) / GROUP_ROWS + 1) * GROUP_ROWS;
    const int strip = take_digit(&matrix, p.strips);
    const long slot = take_digit(&matrix, p.slots);
    ordinal turn = p.first_slot + slot;
    const long sharer = take_digit(&turn, p.terms.sharers);
    const tokens terms = find_tokens(
        &p, &p.terms, (token_buffers){term_factors, term_values, term_weights}, matrix, sharer);
    const long first = turn_of_segment(&p, turn) * p.segment_tokens;
    token_tile factors = tile_of(&terms, false, 0, p.width);
    token_tile values = tile_of(&terms, true, strip * STRIP, p.cols);
    if (ITEM == 0)
        met = 0;
    walk w = start_walk(&terms, first, left_of(first, p.terms.count, p.segment_tokens), TRUSTED,
                        ITEM, weight_stages);
    aim_tile(&w, &factors, factor_corner(ITEM), WIDTH);
    aim_tile(&w, &values, patch_corner(ITEM, STRIP), STRIP);
    start_step(&w, &factors, &values);

    int2 pairs[OWN_ROWS];
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++)
        pairs[own] = factors_of(&p, first_feature + row_in_group(own));
    const product_size size = {LANES == 1 ? min(p.features - first_feature, ROW_FRAGMENTS)
                                          : ROW_FRAGMENTS,
                               DEPTH, count_stacks(values.cols, STRIP), PARTS};
    const bool has_rows = WARP_NEEDS(first_feature + WARP_NUMBER * WARP_ROWS < p.features);
    float acc[STRIP / 16 * STACK] = {0}, last_col[OWN_ROWS] = {0};
    NO_UNROLL
    while (w.left > 0) {
        __local stage *current = stages + w.step % STAGES;
        const __local step_weights *weights = weights_of_step(&w, weight_stages);
        await_stage();
        stage_factors(&p, &w, &factors, weights, current);
        stage_values(&w, &values, weights, current);
        publish_floats();
        stage_weights(&w, STEP, weight_stages);
        const int count = LANES == 1 ? min(w.left, STEP) : STEP;
        take_step(&w);
        start_step(&w, &factors, &values);
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL_ON_GPU
        for (int token = 0; has_rows && token < count; token += 16 * DEPTH) {
            left_stack lefts[DEPTH];
            UNROLL_CALLS(i, DEPTH,
                         make_features(current, weights, token + 16 * i, pairs, size.fragments,
                                       lefts[i], last_col));
            multiply_floats(acc, lefts, size, values_in(current), token,
                            PARTS == 3 ? APART : QUICKLY);
        }
    }
    if (ITEM < STEP)
        atomic_or(&met, w.met);
    __global float *state = total_of(&p, workspace, matrix) + slot_offset(&p, slot);
    store_state(&p, state, strip, first_feature, acc, last_col);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM == 0 && first_feature == 0 && strip == 0)
        *(__global float2 *)(state + counts_offset(&p)) = (float2)(met & 1, met >> 1);
}
