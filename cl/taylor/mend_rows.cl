/* Mends a tile's results after its passes: see input_sizes.cl. */
#pragma once

#include "cl/taylor/plain_sums.cl"

/* Before the passes. */
INLINE void start_mending(__local shared_memory *shared)
{
    if (MENDS)
        clear_sizes(&shared->inputs);
}

INLINE void survey_side(const ptl_cl_taylor *p, const tokens *of, long3 span, float scale,
                        __local input_sizes *sizes, __local range *values)
{
    survey(of, false, span, p->width, scale, &sizes->factors);
    if (ROLE != PTL_CL_ANSWER)
        survey(of, true, span, p->cols, 1, values);
}

/* Only the largest values matter. Those of the caller's state are estimated by the means of all its
 * sums, as any one may cancel. For k_cross_mm's d_out, see describe_pair(). */
INLINE void survey_state(const ptl_cl_taylor *p, row_state state, __local range *to)
{
    const __global float *sums = state.sums + (PAIRS_ONLY ? last_col_offset(p) : 0);
    const float count = PAIRS_ONLY ? 1 : fmax(load_count(p, state), 1.0f);
    range found = EMPTY_RANGE;
    NO_UNROLL
    for (long i = ITEM; i < (PAIRS_ONLY ? p->features : last_col_offset(p)); i += ITEMS) {
        found.largest = fmax(found.largest, fabs(sums[i]));
        if (PAIRS_ONLY && sums[i] < 0)
            widen_range(&found, SMALLEST_SPLIT / 2);
    }
    found.largest /= count;
    report_range(to, found);
}

INLINE void survey_inputs(const ptl_cl_taylor *p, const task *t, const plain_pass *pass,
                          __local input_sizes *sizes)
{
    survey_side(p, &t->rows, t->first_row + (long3)(0, (long2)t->count), p->rows.power, sizes,
                &sizes->row_values);
    NO_UNROLL
    for (long sharer = 0; !PAIRS_ONLY && sharer < p->terms.sharers; sharer++) {
        const tokens terms = find_tokens(p, &p->terms, t->term_buffers, t->matrix, sharer);
        survey_side(p, &terms, (long3)(pass->direct, pass->end), 1, sizes, &sizes->term_values);
    }
    if (pass->has_state && ROLE != PTL_CL_ANSWER && p->incoming)
        survey_state(p, find_state(p, t, true), &sizes->term_values);
}

INLINE bool magnifies_tiny_inputs(const ptl_cl_taylor *p, const __local input_sizes *sizes)
{
    const range factors = sizes->factors, rows = sizes->row_values, terms = sizes->term_values;
    if (PAIRS_ONLY && !FACTOR_GRADIENTS)
        return magnifies_pairs(factors, terms);
    const float gain = gain_of(rows) * gain_of(terms) * (PAIRS_ONLY ? gain_of(factors) : 1);
    return (is_tiny(rows) || is_tiny(terms) || (is_tiny(factors) && !PAIRS_ONLY)) &&
           (gain > LARGEST_HARMLESS_GAIN || has_huge_factors(p, factors));
}

INLINE void store_plain_sums(const ptl_cl_taylor *p, const task *t, const plain_row *row,
                             long end_col, float16 results, __global void *out)
{
    NO_UNROLL
    for (long col = row->first_col; col < min(row->first_col + 16, end_col); col += 4) {
        store_results(&p->out, p->out_dtype, out,
                      t->rows.out + row->index * p->out.outer_stride + col * p->out.inner_stride,
                      left_of(col, end_col, 4), results.s0123, 0);
        results = results.s456789abcdef0123;
    }
}

INLINE void mend_row(const ptl_cl_taylor *p, const task *t, const plain_pass *pass,
                     const __local shared_memory *shared, int in_tile, __global void *out)
{
    plain_row row = {t->first_row + in_tile, shared->factors[in_tile]};
    float2 weights = load_weights(&t->rows, row.index, true);
    float multiplier = shared->multipliers[in_tile];
    if (WEIGHS) {
        const plain_sums sums = sum_plainly(p, t, pass, &row);
        multiplier = 1 / sums.denominator;
        weights =
            (float2)((weights.x < 0 ? -1 : 1) * sqrt(multiplier), -multiplier * sums.numerator);
        ((__global float2 *)t->rows.weights)[row.index] = weights;
    }
    row.last_col = PAIRS_ONLY ? 0 : weights.y;
    row.is_slope = FACTOR_GRADIENTS;
    const long end_col = min(t->first_col + TILE_COLS, FACTOR_GRADIENTS ? p->width : p->cols);
    NO_UNROLL
    for (row.first_col = t->first_col; !ONLY_WEIGHS && row.first_col < end_col;
         row.first_col += 16) {
        const plain_sums sums = sum_plainly(p, t, pass, &row);
        if (ROLE == PTL_CL_ANSWER)
            multiplier = 1 / sums.denominator;
        const float scale = FACTOR_GRADIENTS ? p->rows.power * p->rows.mantissa : 1;
        store_plain_sums(p, t, &row, end_col, multiplier * sums.cols * scale, out);
    }
}

/* After the passes. Rows that came out as 0 or NaN for lack of a multiplier stay so. */
INLINE void mend_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                      __global void *out)
{
    if (!MENDS || !shared->inputs.has_suspect)
        return;
    p = veiled_arguments(p, &shared->inputs);
    const plain_pass pass = recall_pass(p, t, p->is_direct || shared->inputs.was_careful);
    survey_inputs(p, t, &pass, &shared->inputs);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    FOR_OWN (row, ITEM, magnifies_tiny_inputs(p, &shared->inputs) ? t->count : 0) {
        if (shared->multipliers[row] > 0)
            mend_row(p, t, &pass, shared, row, out);
    }
}
