/* Sums a run of segments into states. A group has GROUP_ROWS features of one strip, and each
 * warp makes its own in registers. */
#include "cl/taylor/long_sums.cl"
#include "cl/taylor/marks.cl"
#include "cl/taylor/mend_state.cl"

/* Where a branch can skip the use of an early load, NVIDIA's assembler waits for the next weights
 * before it reuses the registers. Three parts make a step so long that weights of 1 cost less. */
#define WEIGHS_ALL (PARTS == 3)

#if STEP > 32 || (WEIGHS_ALL && WIDTH <= 64 && ITEMS >= 128)
#define FOR_OWN_PATCH FOR_OWN_UNROLLED
#else
#define FOR_OWN_PATCH FOR_OWN
#endif

#if KEEPS_BF16
#include "cl/taylor/bf16_factors.cl"
#else
#include "cl/taylor/f32_factors.cl"
#endif

#define RESULTS (STRIP / 16 * STACK)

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

INLINE range range_of_lines(uint16 bits, int lines)
{
    const int16 line = (int16)((int4)0, (int4)1, (int4)2, (int4)3);
    return range_of_sixteen(line < lines ? patch_values(bits) : 0);
}

/* Apart from the staging, so that one branch skips it all. */
INLINE void mark_step(const ptl_cl_taylor *p, walk *w, const token_tile *factors,
                      const token_tile *values, const __local step_weights *weights,
                      __local marking *found)
{
    /* AMD's compiler would keep this rare path's addresses in registers. */
    const int item = ON_NVIDIA ? ITEM : veiled_item(w->step);
    FOR_OWN_PATCH (patch, item, count_patches_of(lines_for(WIDTH), staged_width(p))) {
        const int2 corner = corner_of(patch, factors->lines, staged_width(p));
        mark_keys(w, take_patch(w, factors, corner, turn, weights, is_unweighed(w)), factors->lines,
                  corner.y, found);
    }
    FOR_OWN_PATCH (patch, item, STEP * STRIP / 16) {
        const int2 corner = patch_corner(patch, STRIP);
        if (is_among(corner.y, 16 * count_stacks(values->cols, STRIP), STRIP))
            mark_values(w, take_patch(w, values, corner, turn, weights, is_unweighed(w)));
    }
}

INLINE void stage_factors(const ptl_cl_taylor *p, const walk *w, const token_tile *from,
                          const __local step_weights *weights, __local input_sizes *sizes,
                          __local stage *to)
{
    FOR_OWN_PATCH (patch, ITEM, count_patches_of(lines_for(WIDTH), staged_width(p))) {
        const int2 corner = corner_of(patch, from->lines, staged_width(p));
        const uint16 bits =
            take_patch(w, from, corner, turn, weights, !WEIGHS_ALL && is_unweighed(w));
        const float4 roots = first_weights(from, weights, corner.x);
        if (MENDS_STATE)
            suspect_below(sizes, range_of_lines(bits, from->lines), SMALLEST_PAIRED);
        if (corner.y < place_of_one(p))
            store_factors(p, to->factors + LINE_OF((uint)corner.y), corner.x, bits, roots,
                          from->lines);
        if (corner.y == 0)
            store_constants(to->factors + LINE_OF(place_of_one(p)), corner.x, roots, from->lines);
    }
}

INLINE void stage_values(const walk *w, const token_tile *from, const __local step_weights *weights,
                         __local input_sizes *sizes, __local stage *to)
{
    FOR_OWN_PATCH (patch, ITEM, STEP * STRIP / 16) {
        const int2 corner = patch_corner(patch, STRIP);
        if (!is_among(corner.y, 16 * count_stacks(from->cols, STRIP), STRIP))
            continue;
        const uint16 bits =
            take_patch(w, from, corner, turn, weights, !WEIGHS_ALL && is_unweighed(w));
        if (MENDS_STATE && DTYPE == PTL_CL_F32)
            suspect_below(sizes, range_of_lines(bits, 4), SMALLEST_SPLIT);
        store_elements(values_in(to, 0), corner, bits, 4);
    }
}

INLINE void store_state(const ptl_cl_taylor *p, __global float *state, int strip, int first_feature,
                        const float *acc, const float *last_col_sums, uint met,
                        __local float4 *trades)
{
    float last_col[OWN_ROWS];
    finish_last_col(last_col_sums, trades, last_col);
    FOR_OWN (i, ITEM, first_feature == 0 ? PTL_CL_STRIP_COUNTS : 0)
        state[counts_offset(p) + strip * PTL_CL_STRIP_COUNTS + i] = met >> i & 1;
    const int first = first_feature + row_in_group(0);
    __global float *first_in_last_col = state + last_col_offset(p) + first;
    __global float *first_row =
        state + ((long)strip * p->features + first) * STRIP + acc_coord(0).y;
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++) {
        const int distance = row_distance(own);
        if (distance >= p->features - first)
            continue;
        if (strip == 0 && acc_coord(0).y == 0)
            first_in_last_col[distance] = last_col[own];
        __global float *row = first_row + distance * STRIP;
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

/* Through the segments of as many of these slots as follow on from each other in memory. A reversed
 * walk goes backward, so its steps must all be whole. */
INLINE walk plan_walk(const ptl_cl_taylor *p, token_buffers buffers, long matrix, int first_slot,
                      int slots, tokens *terms)
{
    ordinal turn = p->first_slot + first_slot;
    *terms = find_tokens(p, &p->terms, buffers, matrix, take_rare_digit(&turn, p->terms.sharers));
    const long first = turn_of_segment(p, turn) * p->segment_tokens;
    const int own = left_of(first, p->terms.count, p->segment_tokens),
              all = slots * p->segment_tokens;
    walk w = {terms, first, own, 0, TRUSTED, veiled_item(first_slot), STEP};
    if (!HAS_RUNS || p->terms.sharers > 1 || own < p->segment_tokens)
        return w;
    w.left = p->is_reversed ? all : left_of(first, p->terms.count, all);
    if (p->is_reversed) {
        w.first += own - STEP;
        w.stride = -STEP;
    }
    return w;
}

/* Adds a step to the sums, and moves on to the next. */
INLINE void add_step(const ptl_cl_taylor *p, walk *w, token_tile *factors, token_tile *values,
                     __local step_weights *weight_stages, __local stage *stages,
                     __local input_sizes *sizes, __local float4 *trades, const int2 *pairs,
                     product_size size, bool has_rows, __local marking *found, float *acc,
                     float *last_col)
{
    __local stage *current = stages + w->step % STAGES;
    const __local step_weights *weights = weights_of_step(w, weight_stages);
    await_stage();
    if (found->is_on)
        mark_step(p, w, factors, values, weights, found);
    stage_factors(p, w, factors, weights, sizes, current);
    stage_values(w, values, weights, sizes, current);
    publish_floats();
    advance_weights(w, weight_stages);
    const int count = LANES == 1 ? min(w->left, STEP) : STEP;
    take_step(w);
    start_step(w, factors, values);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_ON_GPU
    for (int token = 0; has_rows && token < count; token += 16 * DEPTH)
        add_features(current->factors, weights, token, pairs, size, values_in(current, trades), acc,
                     last_col);
}

CAPPED_KERNEL void sum(const ptl_cl_taylor p, __global float *workspace,
                       const __global element *term_factors, const __global element *term_values,
                       const __global uchar *term_weights)
{
    __local stage stages[STAGES];
    __local step_weights weight_stages[WEIGHT_STAGES];
    __local float4 trades[TRADED_QUADS];
    __local uint met;
    __local marking found;
    __local input_sizes sizes;
    ASSUME_ITEMS;
    ordinal matrix = p.first_group + get_group_id(0);
    const int first_feature =
        take_rare_digit(&matrix, (p.features - 1) / GROUP_ROWS + 1) * GROUP_ROWS;
    const int strip = take_rare_digit(&matrix, p.strips);
    const int first_slot = take_digit(&matrix, p.runs) * p.run_slots;
    const int slots = HAS_RUNS ? left_of(first_slot, p.slots, p.run_slots) : 1;
    if (ITEM == 0)
        met = 0;
    start_marking(&p, first_feature == 0, &found);
    if (MENDS_STATE)
        clear_sizes(&sizes);
    const token_buffers buffers = {term_factors, term_values, term_weights};

    int2 pairs[OWN_ROWS];
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++)
        pairs[own] = LINE_OF(factors_of(&p, first_feature + row_in_group(own)));
    const product_size size = {LANES == 1 ? min(p.features - first_feature, ROW_FRAGMENTS)
                                          : ROW_FRAGMENTS,
                               DEPTH, count_stacks(p.cols - strip * STRIP, STRIP), PARTS};
    const bool has_rows = WARP_NEEDS(first_feature + WARP_NUMBER * WARP_ROWS < p.features);
    float acc[RESULTS] = {0}, last_col[LAST_COL_SUMS] = {0};
    IN_MEMORY(totals, RESULTS, p.first_slot < 0);
    int done = 0;
    do {
        tokens terms;
        walk w = plan_walk(&p, buffers, matrix, first_slot + done, slots - done, &terms);
        token_tile factors = tile_of(&terms, false, 0, p.width);
        token_tile values = tile_of(&terms, true, strip * STRIP, p.cols);
        factors.lines = lines_for(WIDTH);
        aim_tile(&w, &factors, staged_width(&p), WIDTH);
        aim_tile(&w, &values, STRIP, STRIP);
        start_step(&w, &factors, &values);
        sample_key(&p, &w, &factors, &values, first_feature == 0, &found);
        start_weights(&w, weight_stages);
        do {
            const int beyond = HAS_RUNS ? max(w.left - p.segment_tokens, 0) : 0;
            uint own_met = 0;
            done++;
            NO_UNROLL
            for (uint steps = 1; w.left > beyond; steps++) {
                /* After the step, the walk has met the next step's weights too. */
                own_met = w.met;
                add_step(&p, &w, &factors, &values, weight_stages, stages, &sizes, trades, pairs,
                         size, has_rows, &found, acc, last_col);
                limit_running_sums(totals, acc, RESULTS, steps, done > 1, w.left <= beyond,
                                   done < slots);
            }
            own_met |= w.met >> PTL_CL_FIRST_MARK << PTL_CL_FIRST_MARK;
            if (own_met)
                atomic_or(&met, own_met);
            barrier(CLK_LOCAL_MEM_FENCE);
            __global float *state = total_of(&p, workspace, matrix) +
                                    slot_offset(&p, first_slot + (done < slots ? done : 0));
            store_state(&p, state, strip, first_feature + veiled_item(done) - ITEM, acc, last_col,
                        met, trades);
            UNROLL_ON_GPU
            for (int i = 0; !CAN_SUM_APART && i < RESULTS; i++)
                acc[i] = 0;
        } while (HAS_RUNS && w.left > 0);
    } while (done < slots);
    if (MENDS_STATE)
        mend_state(&p, buffers, workspace, matrix, first_slot, slots, strip, first_feature, &sizes);
    if (DTYPE != PTL_CL_F16 && p.exports && strip == 0)
        leave_traces(
            &p, total_of(&p, workspace, matrix) + slot_offset(&p, first_slot) + last_col_offset(&p),
            first_feature, &found);
}
