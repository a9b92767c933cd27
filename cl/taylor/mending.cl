/* The parts of a tiny f32 input miss its last bits. That does no harm unless large numbers multiply
 * it, and where they do, the tile's rows are made again by plain_sums.cl.
 *
 * Looking at all inputs would slow every call. So the passes only note a suspect among the rows,
 * the terms' factors or d_v, and only then is the rest looked at. */
#pragma once

#include "cl/taylor/direct.cl"
#include "cl/taylor/plain_sums.cl"

/* Beyond this, what a tiny factor loses can show in a score. */
#define LARGEST_HARMLESS_FACTOR 0x1p70f

/* Before the passes. */
INLINE void start_mending(__local shared_memory *shared)
{
    if (!MENDS)
        return;
    __local input_sizes *sizes = &shared->inputs;
    if (ITEM == 0) {
        sizes->veil = sizes->factor = sizes->row_value = sizes->term_value = 0;
        sizes->has_suspect = sizes->has_tiny = sizes->took_all = false;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* The work-item's share of some tokens' factors or values. */
INLINE void survey(const tokens *of, bool is_values, long2 span, long cols, float scale,
                   __local input_sizes *sizes, __local uint *largest)
{
    const ptl_cl_matrix *x = is_values ? &of->layout->values : &of->layout->factors;
    range found = EMPTY_RANGE;
    NO_UNROLL
    for (long token = span.x + ITEM; token < span.y; token += ITEMS) {
        const __global float *line = line_of(is_values ? of->values : of->factors, x, token);
        const bool is_masked =
            of->layout->weighing == PTL_CL_BY_MASK && load_weights(of, token, true).x == 0;
        NO_UNROLL
        for (long col = 0; !is_masked && col < cols; col++)
            widen_range(&found, scale * line[col * x->inner_stride]);
    }
    if (least_of(found) < SMALLEST_SPLIT)
        sizes->has_tiny = true;
    atomic_max(largest, as_uint(found.largest));
}

INLINE void survey_side(const ptl_cl_taylor *p, const tokens *of, long2 span, float scale,
                        __local input_sizes *sizes, __local uint *largest_value)
{
    survey(of, false, span, p->width, scale, sizes, &sizes->factor);
    if (ROLE != PTL_CL_ANSWER)
        survey(of, true, span, p->cols, 1, sizes, largest_value);
}

/* The rows, the terms that they took directly, and the mean values in the caller's state. */
INLINE void survey_inputs(const ptl_cl_taylor *p, const task *t, __local input_sizes *sizes)
{
    survey_side(p, &t->rows, t->first_row + (long2)(0, t->count), p->rows.power, sizes,
                &sizes->row_value);
    NO_UNROLL
    for (long sharer = 0; sharer < p->terms.sharers; sharer++) {
        const tokens terms = find_tokens(p, &p->terms, t->term_buffers, t->matrix, sharer);
        survey_side(p, &terms, direct_span(p, t, sizes->took_all), 1, sizes, &sizes->term_value);
    }
    const __global float *state = find_state(p, t, true).sums;
    NO_UNROLL
    for (long col = ITEM; HAS_VALUES && state && col < p->cols; col += ITEMS) {
        const float sum =
            state[(col & -STRIP) * p->features + constant_feature(p) * STRIP + col % STRIP];
        const float count = state[last_col_offset(p) + constant_feature(p)];
        atomic_max(&sizes->term_value, as_uint(fmax(fabs(sum / count), 0.0f)));
    }
}

INLINE bool magnifies_tiny_inputs(const ptl_cl_taylor *p, const __local input_sizes *sizes)
{
    const float gain =
        fmax(as_float(sizes->row_value), 1.0f) * fmax(as_float(sizes->term_value), 1.0f);
    return sizes->has_tiny &&
           (gain > LARGEST_HARMLESS_GAIN ||
            as_float(sizes->factor) * fmax(fabs(p->terms.power), 1.0f) > LARGEST_HARMLESS_FACTOR);
}

INLINE void store_plain_sums(const ptl_cl_taylor *p, const task *t, const plain_row *row,
                             long end_col, float16 results, __global void *out)
{
    NO_UNROLL
    for (long col = row->first_col; col < min(row->first_col + PLAIN_COLS, end_col); col += 4) {
        store_results(&p->out, p->out_dtype, out,
                      t->rows.out + row->index * p->out.outer_stride + col * p->out.inner_stride,
                      left_of(col, end_col, 4), results.s0123, 0);
        results = results.s456789abcdef0123;
    }
}

INLINE void mend_row(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                     int in_tile, __global void *out)
{
    plain_row row = {t->first_row + in_tile, shared->factors[in_tile],
                     line_of(t->rows.values, &p->rows.values, t->first_row + in_tile)};
    float2 weights = load_weights(&t->rows, row.index, true);
    if (WEIGHS) {
        const plain_sums sums = sum_plainly(p, t, &row);
        weights = (float2)((weights.x < 0 ? -1 : 1) * sqrt(1 / sums.denominator),
                           -sums.numerator / sums.denominator);
        ((__global float2 *)t->rows.weights)[row.index] = weights;
    }
    row.last_col = weights.y;
    row.is_slope = FACTOR_GRADIENTS;
    const long end_col = min(t->first_col + TILE_COLS, FACTOR_GRADIENTS ? p->width : p->cols);
    NO_UNROLL
    for (row.first_col = t->first_col; !ONLY_WEIGHS && row.first_col < end_col;
         row.first_col += PLAIN_COLS) {
        const plain_sums sums = sum_plainly(p, t, &row);
        const float multiplier =
            ROLE == PTL_CL_ANSWER ? 1 / sums.denominator : weights.x * weights.x;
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
    /* NVIDIA's assembler would keep the arguments in registers for this, if it could tell that they
     * are the same. AMD's compiler would copy them to memory, if it couldn't. */
    p += ON_NVIDIA ? shared->inputs.veil : 0;
    survey_inputs(p, t, &shared->inputs);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    FOR_OWN (row, ITEM, magnifies_tiny_inputs(p, &shared->inputs) ? t->count : 0) {
        if (shared->multipliers[row] > 0)
            mend_row(p, t, shared, row, out);
    }
}
