/* Finds the rows that a state serves badly, because their features cancel or leave f32's range. A
 * row that an input's NaN or Inf has spoilt is not among them, as nothing would mend it. */
#pragma once

#include "cl/taylor/row_state.cl"
#include "src/core/taylor_range.h"

#define LEAST_FACTOR (PARTS > 1 ? PTL_TAYLOR_LEAST_SPLIT_FACTOR : PTL_TAYLOR_LEAST_FACTOR)

typedef struct evidence {
    /* The state's sum of each factor's. It is NaN if a key isn't finite, and backward -0 if they
     * have all underflowed. */
    float squares[WIDTH];
#if WEIGHS
    uchar has_unusual_values[STRIP]; /* in that column of any strip */
    float count;
    bool has_unusual_d_out; /* in any row */
#endif
    float denominators[GROUP_ROWS];
    uchar overflows[GROUP_ROWS];
    /* For leaves_range(). In registers, they would crowd the products. */
    row_state state;
    const __global element *d_out;
    int rows;
} __attribute__((aligned(16))) evidence;

/* A factor's sum of squares, and then its plain sum, each from load_both(). */
INLINE float4 load_sums(const ptl_cl_taylor *p, row_state state, int factor)
{
    float4 sums = 0;
    if (state.sums && factor < place_of_one(p))
        sums =
            (float4)(load_both(state, last_col_offset(p) + feature_of(p, factor, factor)),
                     load_both(state, last_col_offset(p) + feature_of(p, factor, place_of_one(p))));
    return sums;
}

INLINE bool has_finite_sum(const ptl_cl_taylor *p, row_state state, long first_col, int col)
{
    return isfinite(load_value_sum(p, state, first_col, col));
}

/* Before the state is multiplied. `early` is load_sums() of the work-item's first factor. */
INLINE void start_evidence(const ptl_cl_taylor *p, const task *t, row_state state, float4 early,
                           __local evidence *to)
{
    FOR_OWN (i, t->item, padded_width(p)) {
        const float4 both = turn == 0 ? early : load_sums(p, state, i);
        const float2 sums = (float2)(sum_of(state, both.lo), sum_of(state, both.hi));
        to->squares[i] = !isfinite(sums.y)                      ? NAN
                         : WEIGHS && sums.x == 0 && sums.y != 0 ? -0.0f
                         : sums.x <= p->largest_term_squares    ? sums.x
                                                                : INFINITY;
    }
    FOR_OWN (row, t->item, GROUP_ROWS)
        to->overflows[row] = false;
    if (t->item == 0) {
        to->state = state;
        if (WEIGHS) {
            to->d_out = t->rows.values + t->first_row * p->rows.values.outer_stride;
            to->rows = t->count;
        }
    }
#if WEIGHS
    FOR_OWN (col, t->item, state.sums ? STRIP : 0) {
        const float count = load_count(p, state);
        bool is_unusual = false;
        NO_UNROLL
        for (long first = 0; first + col < p->cols; first += STRIP)
            is_unusual |=
                ptl_taylor_are_unusual_values(load_value_sum(p, state, first, col), count);
        to->has_unusual_values[col] = is_unusual;
        if (col == 0) {
            to->count = count;
            to->has_unusual_d_out = false;
        }
    }
#endif
}

INLINE bool is_unusual_tile(const __local evidence *found, float key_squares)
{
#if WEIGHS
    const __local uint4 *flags = (const __local uint4 *)found->has_unusual_values;
    return any((flags[0] | flags[1] | flags[2] | flags[3]) != 0) || found->has_unusual_d_out ||
           ptl_taylor_are_unusual_keys(key_squares, found->count);
#else
    return false;
#endif
}

/* See ptl_taylor_sizes. Only the columns in which this row is tiny can matter to it. */
INLINE float find_least_column(const ptl_cl_taylor *p, const __local shared_memory *shared, int row,
                               int rows)
{
    ptl_taylor_span columns = {0, 0};
    NO_UNROLL
    for (int i = 0; i < p->width; i++) {
        const bool is_small = ptl_taylor_exponent(shared->factors[row][i]) < LEAST_FACTOR;
        float most = 0;
        NO_UNROLL
        for (int other = 0; is_small && other < rows; other++)
            most = fmax(most, fabs(shared->factors[other][i]));
        columns = ptl_taylor_widen(columns, most);
    }
    return columns.least;
}

/* Few rows come here, so it loads all that it needs. `numerator` is that of d_out.out. A careful
 * row's gradients pass through no state of the queries. */
INLINE bool leaves_range(const ptl_cl_taylor *p, const __local evidence *found,
                         const __local shared_memory *shared, int row, float numerator,
                         float denominator, bool is_careful)
{
    const row_state state = found->state;
    ptl_taylor_sizes s = {
        .count = load_count(p, state), .denominator = denominator, .mean = numerator / denominator};
    NO_UNROLL
    for (int i = 0; i < p->width; i++) {
        s.factors = ptl_taylor_widen(s.factors, p->rows.mantissa * shared->factors[row][i]);
        const float4 both = WEIGHS ? load_sums(p, state, i) : 0;
        s.key_squares += sum_of(state, both.lo);
        s.key_sums = ptl_taylor_widen(s.key_sums, sum_of(state, both.hi));
    }
    if (WEIGHS)
        s.least_column = find_least_column(p, shared, row, found->rows);
    const ptl_cl_matrix *x = &p->rows.values;
    const int first_linear = feature_of(p, 0, place_of_one(p));
    NO_UNROLL
    for (long col = 0; col < p->cols; col++) {
        const float plain = load_value_sum(p, state, col & -STRIP, col & STRIP - 1);
        const float weighted = load_element(p, state, first_linear, col & -STRIP, col & STRIP - 1);
        s.value_sums = ptl_taylor_widen(
            s.value_sums, ptl_taylor_value_sum(plain, weighted, found->squares[0], s.count));
        if (!WEIGHS)
            continue;
        s.d_out =
            ptl_taylor_widen(s.d_out, load_float(DTYPE, found->d_out,
                                                 row * x->outer_stride + col * x->inner_stride));
    }
    return ptl_taylor_keys_underflow(&s) ||
           (!is_careful &&
            (ptl_taylor_queries_leave_range(&s) || ptl_taylor_loses_column(&s, LEAST_FACTOR)));
}

/* See ptl_taylor_most_cancellation(). */
INLINE bool is_doubtful(const ptl_cl_taylor *p, const __local shared_memory *shared,
                        const __local evidence *found, int row, float numerator, bool is_careful)
{
    float4 squares = 0, key_squares = 0, spread = 0, spoilt = 0;
    int4 underflows = 0; /* in the sign */
    range sizes = EMPTY_RANGE;
    /* Unrolled, the loads are under way at once. Plain multiply-add has no registers for that. */
#if UNIT && WIDTH == 16
    UNROLL
#else
    NO_UNROLL
#endif
    for (int i = 0; i < padded_width(p); i += 4) {
        const float4 factors =
            i < place_of_one(p) ? *(const __local float4 *)&shared->factors[row][i] : 0;
        const float4 term_squares = *(const __local float4 *)&found->squares[i];
        squares += factors * factors;
        key_squares += term_squares;
        spread += factors * factors * term_squares;
        underflows |= as_int4(term_squares);
        widen_by_four(&sizes, factors);
        spoilt = isnan(term_squares) ? NAN : ZERO_OR_NAN(factors) + spoilt;
    }
    const float weight = p->rows.mantissa * p->rows.mantissa;
    const float whole_spread = weight * sum_of_four(spread);
    const float whole_squares = weight * sum_of_four(squares);
    const float denominator = found->denominators[row];
    if (any(isnan(spoilt)))
        return false;
    if (found->overflows[row] || !isfinite(whole_spread) ||
        whole_squares > p->largest_row_squares || whole_spread > p->most_cancellation * denominator)
        return true;
    const bool may_be_tiny =
        WEIGHS && (any(underflows) || least_of(sizes) < power_of_two(LEAST_FACTOR) ||
                   ptl_taylor_is_small_query(sizes.largest));
    return (ptl_taylor_is_large_query(whole_squares) || may_be_tiny ||
            is_unusual_tile(found, sum_of_four(key_squares))) &&
           isfinite(denominator) &&
           leaves_range(p, found, shared, row, numerator, denominator, is_careful);
}

INLINE void share_row_sums(const task *t, float *sums, __local float *to)
{
    add_up_rows(sums, OWN_ROWS, t->trades);
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS && acc_coord(0).y == 0; own++)
        to[row_in_group(own)] = sums[own];
}

/* Makes a DUE row READY, unless it is doubtful and a careful pass can follow. */
INLINE void judge_query(const ptl_cl_taylor *p, __local shared_memory *shared,
                        const __local evidence *found, int row, float numerator, bool has_state,
                        bool is_careful)
{
    const bool is_due = p->is_direct || !is_careful || shared->stands[row] == DUE;
    const bool is_in_doubt =
        is_due && has_state && is_doubtful(p, shared, found, row, numerator, is_careful);
    const bool waits = is_in_doubt && !is_careful && !p->is_never_careful;
    const float denominator = found->denominators[row];
    const bool gives_zero = WEIGHS || p->terms.weighing == PTL_CL_BY_MASK;
    float multiplier = denominator != 0 ? 1 / denominator : gives_zero ? 0 : NAN;
    if (is_in_doubt || !(denominator < 0x1p126f))
        multiplier = NAN;
    set_multiplier(shared, row, multiplier, !is_due ? DONE : waits ? DUE : READY);
    if (waits)
        shared->needs_careful_pass = true;
}
