/* Judges the queries of the backward pass, and stores the weights that tokens.cl describes. */
#pragma once

#include "cl/taylor/doubts.cl"
#include "cl/taylor/row_values.cl"

/* Whether nothing in a strip of a row's d_out or of the terms' values has spoilt the row. */
INLINE bool has_finite_inputs(const ptl_cl_taylor *p, const task *t, row_state state,
                              long first_col, int row)
{
    const ptl_cl_matrix *x = &p->rows.values;
    const long first = (t->first_row + row) * x->outer_stride + first_col * x->inner_stride;
    bool are_finite = true;
    NO_UNROLL
    for (int col = 0; col < left_of(first_col, p->cols, STRIP); col++) {
        are_finite &= isfinite(load_float(DTYPE, t->rows.values, first + col * x->inner_stride)) &&
                      has_finite_sum(p, state, first_col, col);
    }
    return are_finite;
}

/* After a strip of the state is multiplied. */
INLINE void note_strip(const ptl_cl_taylor *p, const task *t, row_state state,
                       const held_rows *held, const float *numerators, const float *denominators,
                       __local evidence *to)
{
    if (held->are_large)
        to->has_large_d_out = true;
    ulong suspects = 0; /* a bit for each own row */
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS; own++) {
        suspects |= (ulong)!isfinite(numerators[own]) << own;
        if (!isfinite(denominators[own]))
            to->overflows[row_in_group(own)] = true;
    }
    NO_UNROLL
    for (int own = 0; suspects != 0; own++, suspects >>= 1) {
        const int row = row_in_group(own);
        if (suspects & 1 && row < t->count &&
            has_finite_inputs(p, t, state, held->first_value_col, row))
            to->overflows[row] = true;
    }
}

/* From each lane's part of the sums. The numerators become whole. Ends in a barrier. */
INLINE void store_weights(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                          __local evidence *found, __local float *row_numerators, float *numerators,
                          float *denominators, bool has_state, bool is_careful)
{
    share_row_sums(t, numerators, row_numerators);
    share_row_sums(t, denominators, found->denominators);
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_OWN (row, t->item, t->count) {
        judge_query(p, shared, found, row, row_numerators[row], has_state, is_careful);
        const float multiplier = shared->multipliers[row], root = sqrt(multiplier);
        if (shared->stands[row] == READY)
            ((__global float2 *)t->rows.weights)[t->first_row + row] =
                (float2)(is_careful ? -root : root, -multiplier * row_numerators[row]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
