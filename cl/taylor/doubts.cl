/* Finds the rows that a state serves badly, because their features cancel or leave f32's range. A
 * row that an input's NaN or Inf has spoilt is not among them, as nothing would mend it. */
#pragma once

#include "cl/taylor/rows.cl"
#include "src/core/taylor_range.h"

typedef struct evidence {
    float squares[WIDTH]; /* the state's sum of each factor's, or NaN if a key isn't finite */
    float denominators[GROUP_ROWS];
    uchar overflows[GROUP_ROWS];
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
}

/* The constant's row has the plain sums of the values. */
INLINE bool has_finite_sum(const ptl_cl_taylor *p, row_state state, long first_col, int col)
{
    const long row = first_col * p->features + constant_feature(p) * STRIP;
    if (PARTS != 2)
        return isfinite(sum_of(state, load_both(state, row + col)));
    const ushort first_part = ((const __global ushort *)(state.sums + row))[col / 4 * 8 + col % 4];
    return isfinite(as_float((uint)first_part << 16));
}

/* For the backward pass: see taylor_range.h. `numerator` is that of d_out.out. */
INLINE bool leaves_range(const ptl_cl_taylor *p, const task *t, int row, float query, float keys,
                         float numerator, float denominator)
{
    if (!PTL_TAYLOR_HAS_LARGE_FACTORS(query, keys, denominator) || !isfinite(numerator))
        return false;
    const ptl_cl_matrix *x = &p->rows.values;
    const __global element *d_out = t->rows.values + (t->first_row + row) * x->outer_stride;
    float largest = 0;
    NO_UNROLL
    for (long col = 0; col < p->cols; col++, d_out += x->inner_stride)
        largest = fmax(largest, fabs(to_floats(DTYPE, (uint4)load_one(DTYPE, d_out, 0)).x));
    return PTL_TAYLOR_LEAVES_RANGE(largest, query, keys, denominator) ||
           PTL_TAYLOR_LEAVES_RANGE(fabs(numerator / denominator), query, keys, denominator);
}

/* See ptl_taylor_most_cancellation(). A careful row's gradients pass through no state. */
INLINE bool is_doubtful(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                        const __local evidence *found, int row, float numerator, bool is_careful)
{
    float4 squares = 0, key_squares = 0, spread = 0, spoilt = 0;
    NO_UNROLL
    for (int i = 0; i < place_of_one(p); i += 4) {
        const float4 factors = *(const __local float4 *)&shared->factors[row][i];
        const float4 term_squares = *(const __local float4 *)&found->squares[i];
        squares += factors * factors;
        key_squares += term_squares;
        spread += factors * factors * term_squares;
        spoilt = isnan(term_squares) ? NAN : ZERO_OR_NAN(factors) + spoilt;
    }
    const float weight = p->rows.mantissa * p->rows.mantissa;
    const float whole_spread = weight * sum_of_four(spread);
    const float whole_squares = weight * sum_of_four(squares);
    return !any(isnan(spoilt)) && (found->overflows[row] || !isfinite(whole_spread) ||
                                   whole_squares > p->largest_row_squares ||
                                   whole_spread > p->most_cancellation * found->denominators[row] ||
                                   (WEIGHS && !is_careful &&
                                    leaves_range(p, t, row, whole_squares, sum_of_four(key_squares),
                                                 numerator, found->denominators[row])));
}

INLINE void share_row_sums(const task *t, float *sums, __local float *to)
{
    add_up_rows(sums, OWN_ROWS, t->trades);
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS && acc_coord(0).y == 0; own++)
        to[row_in_group(own)] = sums[own];
}

/* Makes a DUE row READY, unless it is doubtful and a careful pass can follow. */
INLINE void judge_query(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                        const __local evidence *found, int row, float numerator, bool has_state,
                        bool is_careful)
{
    const bool is_due = p->is_direct || !is_careful || shared->stands[row] == DUE;
    const bool is_in_doubt =
        is_due && has_state && is_doubtful(p, t, shared, found, row, numerator, is_careful);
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
