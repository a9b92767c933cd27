/* Sums a segment of tokens into a state. A group has GROUP_ROWS features of one strip, and each
 * warp makes its own in registers. */
#include "cl/taylor/long_sums.cl"
#include "cl/taylor/tokens.cl"

#if KEEPS_BF16
#include "cl/taylor/bf16_factors.cl"
#else
#include "cl/taylor/f32_factors.cl"
#endif

typedef struct stage {
    uchar values[FLOAT_TILE_BYTES(STRIP, STEP, INPUT_PARTS)];
    factor_word factors[LINE_OF(WIDTH + 2)];
} __attribute__((aligned(FLOAT_TILE_ALIGNMENT))) stage;

INLINE float_tile values_in(__local stage *in, __local float4 *trades)
{
    return (float_tile){in->values, STRIP, STEP, false, INPUT_PARTS, trades};
}

INLINE int staged_width(const ptl_cl_taylor *p)
{
    return WIDTH <= 64 ? WIDTH : place_of_one(p);
}

INLINE void start_step(const walk *w, token_tile *factors, token_tile *values)
{
    start_tile(w, factors);
    start_tile(w, values);
}

INLINE void stage_factors(const ptl_cl_taylor *p, const walk *w, const token_tile *from,
                          const __local step_weights *weights, __local stage *to)
{
    FOR_OWN (patch, ITEM, STEP * staged_width(p) / 16) {
        const int2 corner = patch_corner(patch, staged_width(p));
        const uint16 bits = take_patch(w, from, corner, turn == 0, weights);
        const float4 roots = *(const __local float4 *)&weights->first[corner.x];
        if (corner.y < place_of_one(p))
            store_factors(p, to->factors + LINE_OF((uint)corner.y), corner.x, bits, roots);
        if (corner.y == 0)
            store_constants(to->factors + LINE_OF(place_of_one(p)), corner.x, roots);
    }
}

INLINE void stage_values(const walk *w, const token_tile *from, const __local step_weights *weights,
                         __local stage *to)
{
    FOR_OWN (patch, ITEM, STEP * STRIP / 16) {
        const int2 corner = patch_corner(patch, STRIP);
        if (corner.y < 16 * count_stacks(from->cols, STRIP))
            store_elements(values_in(to, 0), corner,
                           take_patch(w, from, corner, turn == 0, weights));
    }
}

INLINE void store_state(const ptl_cl_taylor *p, __global float *state, int strip, int first_feature,
                        const float *acc, const float *last_col)
{
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++) {
        const int feature = first_feature + row_in_group(own);
        if (feature >= p->features)
            continue;
        if (strip == 0 && acc_coord(0).y == 0)
            state[last_col_offset(p) + feature] = last_col[own];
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
    __local float4 trades[TRADED_QUADS];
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
    aim_tile(&w, &factors, patch_corner(ITEM, staged_width(&p)), WIDTH);
    aim_tile(&w, &values, patch_corner(ITEM, STRIP), STRIP);
    start_step(&w, &factors, &values);

    int2 pairs[OWN_ROWS];
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++)
        pairs[own] = LINE_OF(factors_of(&p, first_feature + row_in_group(own)));
    const product_size size = {LANES == 1 ? min(p.features - first_feature, ROW_FRAGMENTS)
                                          : ROW_FRAGMENTS,
                               DEPTH, count_stacks(values.cols, STRIP), PARTS};
    const bool has_rows = WARP_NEEDS(first_feature + WARP_NUMBER * WARP_ROWS < p.features);
    float acc[STRIP / 16 * STACK] = {0}, last_col[LAST_COL_SUMS] = {0};
    IN_MEMORY(totals, STRIP / 16 * STACK, p.first_slot < 0);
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
                         make_features(current->factors, weights, token + 16 * i, pairs,
                                       size.fragments, lefts[i], last_col));
            multiply_floats(acc, lefts, size, values_in(current, trades), token, SUMMING);
        }
        limit_running_sums(totals, acc, STRIP / 16 * STACK, w.step, w.left <= 0);
    }
    if (w.met)
        atomic_or(&met, w.met);
    __global float *state = total_of(&p, workspace, matrix) + slot_offset(&p, slot);
    finish_last_col(last_col, trades);
    store_state(&p, state, strip, first_feature, acc, last_col);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (ITEM == 0 && first_feature == 0 && strip == 0)
        *(__global float2 *)(state + counts_offset(&p)) = (float2)(met & 1, met >> 1);
}
