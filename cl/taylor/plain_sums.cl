/* One work-item makes one row's results with plain multiply-add, from the caller's state and all
 * the call's terms. That is slow, but f32 inputs keep all their bits. See mending.cl. */
#pragma once

#include "cl/taylor/rows.cl"

#define PLAIN_COLS 16
#define PLAIN_STRETCH 256 /* terms, after which a running sum is put aside */

/* A sum of the terms' values in proportion to the weights, or with `is_slope` of their factors in
 * proportion to the weights' derivatives. To weigh, only the last two fields are needed. */
typedef struct plain_sums {
    float16 cols;
    float numerator, denominator;
} plain_sums;

typedef struct plain_row {
    long index;
    const __local float *factors;
    const __global float *values;
    float last_col;
    long first_col;
    bool is_slope;
} plain_row;

INLINE const __global float *line_of(const __global element *data, const ptl_cl_matrix *x,
                                     long token)
{
    return (const __global float *)data + token * x->outer_stride;
}

/* Those beyond the last repeat it. */
INLINE float16 load_cols(const __global float *line, long stride, long first, long end)
{
    float cols[PLAIN_COLS];
    UNROLL_CALLS(i, PLAIN_COLS, cols[i] = line[min(first + i, end - 1) * stride]);
    return vload16(0, cols);
}

/* A column of up to four tokens. */
INLINE float4 load_down(const __global float *at, long stride, int count)
{
    return (float4)(at[0], at[min(1, count - 1) * stride], at[min(2, count - 1) * stride],
                    at[min(3, count - 1) * stride]);
}

INLINE void add_plain_term(const ptl_cl_taylor *p, const plain_row *row, const tokens *terms,
                           long term, float score, float dot, plain_sums *to)
{
    const float2 weights = load_weights(terms, term, true);
    if (weights.x == 0)
        return;
    const float scale = p->terms.power * p->terms.mantissa;
    const float slope = p->rows.mantissa * scale * score + 1;
    const float weight = weights.x * weights.x * (slope / 2 * slope + 0.5f);
    const ptl_cl_matrix *x = row->is_slope ? &p->terms.factors : &p->terms.values;
    const long cols = row->is_slope ? p->width : p->cols;
    const float share =
        row->is_slope ? weights.x * weights.x * (slope * (dot + row->last_col * weights.y)) * scale
                      : weight;
    if (row->first_col < cols && (row->is_slope || !WEIGHS))
        to->cols +=
            share * load_cols(line_of(row->is_slope ? terms->factors : terms->values, x, term),
                              x->inner_stride, row->first_col, cols);
    to->numerator += weight * dot;
    to->denominator += weight;
}

/* Up to four terms share the loads of the row's values, which no neighbour's load is near. */
INLINE void add_plain_terms(const ptl_cl_taylor *p, const plain_row *row, const tokens *terms,
                            long first, int count, plain_sums *to)
{
    const ptl_cl_matrix *factors = &p->terms.factors, *values = &p->terms.values;
    float4 scores = 0, dots = 0;
    NO_UNROLL
    for (int i = 0; i < p->width; i++)
        scores += row->factors[i] *
                  load_down(line_of(terms->factors, factors, first) + i * factors->inner_stride,
                            factors->outer_stride, count);
    NO_UNROLL
    for (long col = 0; HAS_VALUES && col < p->cols; col++)
        dots += row->values[col * p->rows.values.inner_stride] *
                load_down(line_of(terms->values, values, first) + col * values->inner_stride,
                          values->outer_stride, count);
    NO_UNROLL
    for (int i = 0; i < count; i++, scores = scores.yzwx, dots = dots.yzwx)
        add_plain_term(p, row, terms, first + i, scores.x, dots.x, to);
}

INLINE void add_plain_sums(plain_sums *to, const plain_sums *part, float factor)
{
    to->cols += factor * part->cols;
    to->numerator += factor * part->numerator;
    to->denominator += factor * part->denominator;
}

/* The constant is the last factor. */
INLINE float plain_factor(const ptl_cl_taylor *p, const plain_row *row, int i)
{
    return i < p->width ? p->rows.mantissa * row->factors[i] : 1;
}

/* The state's row for the factors i and j. */
INLINE plain_sums load_pair(const ptl_cl_taylor *p, const plain_row *row,
                            const __global float *state, int i, int j)
{
    const long feature =
        min(i, j) == p->width
            ? constant_feature(p)
            : feature_of(p, min(i, j), max(i, j) == p->width ? place_of_one(p) : max(i, j));
    const __global float *line = state + feature * STRIP;
    plain_sums pair = {.denominator = state[last_col_offset(p) + feature]};
    if (!HAS_VALUES)
        pair.cols = load_cols(line + (row->first_col & -STRIP) * p->features, 1,
                              row->first_col % STRIP, STRIP);
    NO_UNROLL
    for (long col = 0; HAS_VALUES && col < p->cols; col++)
        pair.numerator += row->values[col * p->rows.values.inner_stride] *
                          line[(col & -STRIP) * p->features + col % STRIP];
    return pair;
}

/* With 1 as a last factor, 1 + s is the sum of y[j] * k[j], and w is half of its square plus 1. */
INLINE plain_sums sum_state_plainly(const ptl_cl_taylor *p, const plain_row *row,
                                    const __global float *state)
{
    const int16 cols = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const int first = row->is_slope ? row->first_col : 0;
    const int end = row->is_slope ? min(first + PLAIN_COLS, p->width) : p->width + 1;
    plain_sums sums = {0};
    NO_UNROLL
    for (int i = first; i < end; i++) {
        plain_sums line = {0};
        NO_UNROLL
        for (int j = 0; j <= p->width; j++) {
            const plain_sums pair = load_pair(p, row, state, i, j);
            add_plain_sums(&line, &pair, plain_factor(p, row, j) + (min(i, j) == p->width));
        }
        if (row->is_slope)
            sums.cols =
                cols == i - first ? line.numerator + row->last_col * line.denominator : sums.cols;
        else
            add_plain_sums(&sums, &line, plain_factor(p, row, i) / 2);
    }
    return sums;
}

INLINE plain_sums sum_plainly(const ptl_cl_taylor *p, const task *t, const plain_row *row)
{
    const row_state state = find_state(p, t, true);
    plain_sums sums = {0};
    if (has_any(load_counts(p, state).terms))
        sums = sum_state_plainly(p, row, state.sums);
    const long first = p->is_reversed ? row->index : 0;
    const long end = p->is_causal && !p->is_reversed ? row->index + 1 : p->terms.count;
    NO_UNROLL
    for (long sharer = 0; sharer < p->terms.sharers; sharer++) {
        const tokens terms = find_tokens(p, &p->terms, t->term_buffers, t->matrix, sharer);
        NO_UNROLL
        for (long from = first; from < end; from += PLAIN_STRETCH) {
            plain_sums stretch = {0};
            NO_UNROLL
            for (long term = from; term < min(from + PLAIN_STRETCH, end); term += 4)
                add_plain_terms(p, row, &terms, term, left_of(term, end, 4), &stretch);
            add_plain_sums(&sums, &stretch, 1);
        }
    }
    return sums;
}
