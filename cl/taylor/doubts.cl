/* Finds the rows that a state serves badly, because their features cancel or leave f32's range. A
 * row that an input's NaN or Inf has spoilt is not among them, as nothing would mend it. */
#pragma once

#include "cl/taylor/rows.cl"

typedef struct evidence {
    float squares[WIDTH]; /* the state's sum of each factor's, or NaN if a key isn't finite */
    float denominators[GROUP_ROWS];
    float dots[ROLE == PTL_CL_WEIGH ? GROUP_ROWS : 1]; /* of the numerators with d_out */
    uchar overflows[GROUP_ROWS];
} __attribute__((aligned(16))) evidence;

/* A factor's sum of squares, and its plain sum. */
INLINE float2 load_sums(const ptl_cl_taylor *p, const __global float *state, int factor)
{
    const __global float *last_col = state + last_col_offset(p);
    float2 sums = 0;
    if (state && factor < place_of_one(p))
        sums = (float2)(last_col[feature_of(p, factor, factor)],
                        last_col[feature_of(p, factor, place_of_one(p))]);
    return sums;
}

/* Before the state is multiplied. `early` is load_sums() of the work-item's first factor. */
INLINE void start_evidence(const ptl_cl_taylor *p, const task *t, const __global float *state,
                           float2 early, __local evidence *to)
{
    FOR_OWN (i, t->item, padded_width(p)) {
        const float2 sums = turn == 0 ? early : load_sums(p, state, i);
        to->squares[i] = !isfinite(sums.y)                   ? NAN
                         : sums.x <= p->largest_term_squares ? sums.x
                                                             : INFINITY;
    }
    FOR_OWN (row, t->item, GROUP_ROWS)
        to->overflows[row] = false;
}

INLINE float roughly(const __global float *row, int col)
{
    return PARTS == 2 ? as_float((uint)((const __global ushort *)row)[col / 4 * 8 + col % 4] << 16)
                      : row[col];
}

/* After it. The constant's row has the plain sums of the values. */
INLINE void note_overflows(const ptl_cl_taylor *p, const task *t, const __global float *state,
                           const float *acc, const float *denominators, __local evidence *to)
{
    const __global float *plain_sums =
        state + t->first_col * p->features + constant_feature(p) * STRIP;
    if (!has_non_finite(acc, RESULTS) && !has_non_finite(denominators, OWN_ROWS))
        return;
    /* In memory, the loop needn't be unrolled. */
    IN_MEMORY(sums, RESULTS, t->item - ITEM);
    UNROLL_ON_GPU
    for (int i = 0; i < RESULTS; i++)
        sums[i] = acc[i];
    NO_UNROLL
    for (int i = 0; i < RESULTS; i++) {
        if (!isfinite(sums[i]) &&
            isfinite(roughly(plain_sums, i / STACK * 16 + acc_coord(i % ACC_SIZE).y)))
            to->overflows[row_in_group(i % STACK / ACC_SIZE * ACC_ROWS + acc_row(i % ACC_SIZE))] =
                true;
    }
    UNROLL_ON_GPU
    for (int own = 0; own < OWN_ROWS; own++) {
        if (!isfinite(denominators[own]))
            to->overflows[row_in_group(own)] = true;
    }
}

/* See ptl_taylor_most_cancellation(). */
INLINE bool is_doubtful(const ptl_cl_taylor *p, const __local shared_memory *shared,
                        const __local evidence *found, int row)
{
    float4 squares = 0, spread = 0, zero_or_nan = 0;
    NO_UNROLL
    for (int i = 0; i < place_of_one(p); i += 4) {
        const float4 factors = *(const __local float4 *)&shared->factors[row][i];
        const float4 term_squares = *(const __local float4 *)&found->squares[i];
        squares += factors * factors;
        spread += factors * factors * term_squares;
        zero_or_nan = isnan(term_squares) ? NAN : factors * 0 + zero_or_nan;
    }
    const float weight = p->rows.mantissa * p->rows.mantissa;
    const float whole_spread = weight * sum_of_four(spread);
    return !any(isnan(zero_or_nan)) &&
           (found->overflows[row] || !isfinite(whole_spread) ||
            weight * sum_of_four(squares) > p->largest_row_squares ||
            whole_spread > p->most_cancellation * found->denominators[row]);
}
