/* One work-item makes one row's results with plain multiply-add, from the state and the terms that
 * its tile took. A warp's work-items all load the same elements of those. See input_sizes.cl. */
#pragma once

#include "cl/taylor/direct.cl"
#include "cl/taylor/row_state.cl"

#define PLAIN_STRETCH 256 /* terms, after which a running sum is put aside */

typedef struct plain_pass {
    row_state state;
    bool has_state;
    long2 direct; /* see direct_span() */
    long end;     /* of the doubtful terms beyond those */
} plain_pass;

/* Sixteen columns of a sum of the terms' values in proportion to the weights, or with `is_slope` of
 * their factors in proportion to the weights' derivatives. To weigh, only the last two fields are
 * needed. */
typedef struct plain_sums {
    float16 cols;
    float numerator, denominator;
} plain_sums;

/* The sums are linear in the row's values, so those come sixteen at a time. */
typedef struct plain_row {
    long index;
    const __local float *factors;
    float16 values;
    long first_value_col;
    float last_col; /* 0 after the first values, so that it counts once */
    long first_col;
    bool is_slope;
} plain_row;

INLINE plain_pass recall_pass(const ptl_cl_taylor *p, const task *t, bool is_careful)
{
    const row_state state = find_state(p, t, is_careful);
    const state_counts counts = load_counts(p, state);
    const long2 direct = direct_span(p, t, is_careful);
    return (plain_pass){state, has_any(counts.terms), direct,
                        has_any(counts.doubtful) ? p->terms.count : direct.y};
}

INLINE void add_plain_sums(plain_sums *to, const plain_sums *part, float factor)
{
    to->cols += factor * part->cols;
    to->numerator += factor * part->numerator;
    to->denominator += factor * part->denominator;
}

INLINE float plain_score(const ptl_cl_taylor *p, const plain_row *row, const tokens *terms,
                         long term)
{
    float score = 0;
    NO_UNROLL
    for (int i = 0; i < p->width; i += 16) {
        const __local float4 *own = (const __local float4 *)&row->factors[i];
        score += sum_of_sixteen((float16)(own[0], own[1], own[2], own[3]) *
                                load_cols(terms->factors, &p->terms.factors, term, i, p->width));
    }
    return score;
}

INLINE void add_plain_term(const ptl_cl_taylor *p, const plain_row *row, const tokens *terms,
                           long term, float2 weights, plain_sums *to)
{
    const float scale = p->terms.power * p->terms.mantissa, square = weights.x * weights.x;
    const float slope = p->rows.mantissa * scale * plain_score(p, row, terms, term) + 1;
    const float weight = square * (slope / 2 * slope + 0.5f);
    const float16 values = load_cols(terms->values, &p->terms.values, term,
                                     HAS_VALUES ? row->first_value_col : row->first_col, p->cols);
    const float dot = sum_of_sixteen(row->values * values);
    if (row->is_slope)
        to->cols += square * (slope * (dot + row->last_col * weights.y)) * scale *
                    load_cols(terms->factors, &p->terms.factors, term, row->first_col, p->width);
    if (!HAS_VALUES)
        to->cols += weight * values;
    to->numerator += weight * dot;
    to->denominator += weight;
}

INLINE void add_plain_terms(const ptl_cl_taylor *p, const plain_pass *pass, const plain_row *row,
                            const tokens *terms, plain_sums *to)
{
    const long end = p->is_causal && !p->is_reversed ? row->index + 1 : pass->end;
    NO_UNROLL
    for (long from = pass->direct.x; from < end; from += PLAIN_STRETCH) {
        plain_sums stretch = {0};
        NO_UNROLL
        for (long term = from; term < min(from + PLAIN_STRETCH, end); term++) {
            const float2 weights = load_weights(terms, term, !p->is_reversed || term >= row->index);
            if (term < pass->direct.y ? weights.x != 0 : weights.x < 0)
                add_plain_term(p, row, terms, term, weights, &stretch);
        }
        add_plain_sums(to, &stretch, 1);
    }
}

/* The work space may have only two parts of k_cross_mm's d_out. The host gives it as the terms'
 * values, whose type it need not have. */
INLINE float16 load_d_out(const ptl_cl_taylor *p, const task *t, int i, int j, long first_col)
{
    const __global element *buffer = t->term_buffers.values;
    const long origin = find_tokens(p, &p->terms, t->term_buffers, t->matrix, 0).values - buffer;
    return load_any_cols(PTL_CL_F32, false, (const __global float *)buffer + origin,
                         &p->terms.values, pair_number(p, i, j), first_col, i < j ? p->cols : 0);
}

/* The state's row for the factors i <= j. The constant is the last factor. */
INLINE plain_sums load_pair(const ptl_cl_taylor *p, const task *t, const plain_row *row,
                            row_state state, int i, int j)
{
    const long col = HAS_VALUES ? row->first_value_col : row->first_col;
    plain_sums pair = {0};
    if (PAIRS_ONLY) {
        pair.cols = load_d_out(p, t, i, j, col);
    } else {
        const long feature = i == p->width ? constant_feature(p)
                                           : feature_of(p, i, j < p->width ? j : place_of_one(p));
        const __global float *line =
            state.sums + (col & -STRIP) * p->features + feature * STRIP + col % STRIP;
        pair.cols = *(const __global float16 *)line;
        if (has_rest(state))
            pair.cols += *(const __global float16 *)(line + state.rest);
        pair.denominator = sum_of(state, load_both(state, last_col_offset(p) + feature));
    }
    pair.numerator = sum_of_sixteen(row->values * pair.cols);
    return pair;
}

INLINE float plain_factor(const ptl_cl_taylor *p, const plain_row *row, int i)
{
    return i < p->width ? p->rows.mantissa * row->factors[i] : 1;
}

/* With 1 as a last factor, 1 + s is the sum of y[j] * k[j]. */
INLINE float16 sum_slopes(const ptl_cl_taylor *p, const task *t, const plain_row *row,
                          row_state state)
{
    const int16 cols =
        (int)row->first_col + (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    float16 slopes = 0;
    NO_UNROLL
    for (int i = row->first_col; i < min((int)row->first_col + 16, p->width); i++) {
        plain_sums line = {0};
        NO_UNROLL
        for (int j = 0; j < p->width + !PAIRS_ONLY; j++) {
            const plain_sums pair = load_pair(p, t, row, state, min(i, j), max(i, j));
            add_plain_sums(&line, &pair, plain_factor(p, row, j));
        }
        slopes = cols == i ? line.numerator + row->last_col * line.denominator : slopes;
    }
    return slopes;
}

/* A square of a factor counts half. Two factors are multiplied first, as on a matrix unit, since
 * one alone may take the state's sums out of range. */
INLINE plain_sums sum_features(const ptl_cl_taylor *p, const task *t, const plain_row *row,
                               row_state state)
{
    plain_sums sums = {0};
    NO_UNROLL
    for (int j = 0; j < p->width + !PAIRS_ONLY; j++) {
        plain_sums line = {0};
        NO_UNROLL
        for (int i = 0; i < j + !PAIRS_ONLY; i++) {
            const plain_sums pair = load_pair(p, t, row, state, i, j);
            const float feature = plain_factor(p, row, i) * plain_factor(p, row, j);
            add_plain_sums(&line, &pair, i == j && i < p->width ? feature / 2 : feature);
        }
        add_plain_sums(&sums, &line, 1);
    }
    return sums;
}

INLINE plain_sums sum_plainly(const ptl_cl_taylor *p, const task *t, const plain_pass *pass,
                              const plain_row *whole)
{
    plain_row row = *whole;
    plain_sums sums = {0};
    NO_UNROLL
    for (long col = 0; col == 0 || (HAS_VALUES && col < p->cols); col += 16, row.last_col = 0) {
        row.first_value_col = col;
        if (HAS_VALUES)
            row.values = load_cols(t->rows.values, &p->rows.values, row.index, col, p->cols);
        sums.denominator = 0; /* it is the same for all */
        if (pass->has_state && row.is_slope) {
            sums.cols += sum_slopes(p, t, &row, pass->state);
        } else if (pass->has_state) {
            const plain_sums part = sum_features(p, t, &row, pass->state);
            add_plain_sums(&sums, &part, 1);
        }
        NO_UNROLL
        for (long sharer = 0; !PAIRS_ONLY && sharer < p->terms.sharers; sharer++) {
            const tokens terms = find_tokens(p, &p->terms, t->term_buffers, t->matrix, sharer);
            add_plain_terms(p, pass, &row, &terms, &sums);
        }
    }
    return sums;
}
