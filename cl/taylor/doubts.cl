/* Finds the rows that a state serves badly, because their features cancel or leave f32's range. A
 * row that an input's NaN or Inf has spoilt is not among them, as nothing would mend it. */
#pragma once

#include "cl/taylor/row_state.cl"
#include "src/core/taylor_range.h"

typedef struct evidence {
    float squares[WIDTH]; /* the state's sum of each factor's, or NaN if a key isn't finite */
#if WEIGHS
    float count;
    int marks;
    bool has_large_d_out; /* in any row */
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
        to->squares[i] = !isfinite(sums.y)                   ? NAN
                         : sums.x <= p->largest_term_squares ? sums.x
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
    if (t->item == ITEMS - 1 && state.sums) {
        to->count = load_count(p, state);
        to->marks = load_marks(p, state);
        to->has_large_d_out = false;
    }
#endif
}

INLINE bool is_unusual_tile(const __local evidence *found, float key_squares)
{
#if WEIGHS
    return found->has_large_d_out ||
           ptl_taylor_is_unusual_state(key_squares, found->count, found->marks);
#else
    return false;
#endif
}

INLINE float load_own_d_out(const ptl_cl_taylor *p, const __local evidence *found, int row,
                            long col)
{
    const ptl_cl_matrix *x = &p->rows.values;
    return load_float(DTYPE, found->d_out, row * x->outer_stride + col * x->inner_stride);
}

INLINE bool has_cover(const ptl_cl_taylor *p, const __local evidence *found,
                      const __local shared_memory *shared, int row, const ptl_taylor_sizes *s)
{
    bool is_covered = false;
    NO_UNROLL
    for (int tried = 0; tried < PTL_TAYLOR_COVERS && !is_covered; tried++) {
        const int other = tried * found->rows / PTL_TAYLOR_COVERS;
        float factor = 1, d_out = 1;
        NO_UNROLL
        for (int i = 0; i < p->width; i++)
            factor = ptl_taylor_narrow_cover(factor, shared->factors[row][i],
                                             p->rows.mantissa * shared->factors[other][i]);
        NO_UNROLL
        for (long col = 0; col < p->cols && factor > 0; col++)
            d_out = ptl_taylor_narrow_cover(d_out, load_own_d_out(p, found, row, col),
                                            load_own_d_out(p, found, other, col));
        is_covered = ptl_taylor_is_covered(s, factor, d_out, found->denominators[other]);
    }
    return is_covered;
}

/* Few rows come here, so it loads all that it needs. `numerator` is that of d_out.out. */
INLINE bool leaves_range(const ptl_cl_taylor *p, const __local evidence *found,
                         const __local shared_memory *shared, int row, float numerator,
                         float denominator, bool is_careful)
{
    const row_state state = found->state;
    ptl_taylor_sizes s = {.count = load_count(p, state),
                          .trusted_gain = p->trusted_gain,
                          .is_backward = WEIGHS,
                          .denominator = denominator,
                          .mean = numerator / denominator};
#if WEIGHS
    s.marks = found->marks;
#endif
    NO_UNROLL
    for (int i = 0; i < p->width; i++) {
        s.factors = ptl_taylor_widen(s.factors, p->rows.mantissa * shared->factors[row][i]);
        const float4 both = WEIGHS ? load_sums(p, state, i) : 0;
        ptl_taylor_note_keys(&s, sum_of(state, both.hi), sum_of(state, both.lo));
    }
    const int first_linear = feature_of(p, 0, place_of_one(p));
    NO_UNROLL
    for (long col = 0; col < p->cols; col++) {
        const float plain = load_value_sum(p, state, col & -STRIP, col & STRIP - 1);
        const float weighted = load_element(p, state, first_linear, col & -STRIP, col & STRIP - 1);
        ptl_taylor_note_values(&s,
                               ptl_taylor_value_sum(plain, weighted, found->squares[0], s.count));
        if (WEIGHS)
            s.d_out = ptl_taylor_widen(s.d_out, load_own_d_out(p, found, row, col));
        else if (plain == 0 && has_tiny_values(p, state, col / STRIP))
            s.marks = PTL_TAYLOR_TINY_VALUES;
    }
    if (!WEIGHS)
        return ptl_taylor_keys_underflow(&s);
    return ptl_taylor_leaves_range(&s, is_careful) ||
           (!is_careful && ptl_taylor_queries_underflow(&s) &&
            !has_cover(p, found, shared, row, &s));
}

/* See ptl_taylor_most_cancellation(). */
INLINE bool is_doubtful(const ptl_cl_taylor *p, const __local shared_memory *shared,
                        const __local evidence *found, int row, float numerator, bool is_careful)
{
    float4 squares = 0, key_squares = 0, spread = 0, spoilt = 0;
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
    const bool is_extreme = WEIGHS && (fabs(p->rows.mantissa) * least_of(sizes) < PTL_TAYLOR_TINY ||
                                       ptl_taylor_is_huge_mean(numerator, denominator));
    return (ptl_taylor_is_large(whole_squares) || is_extreme ||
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
