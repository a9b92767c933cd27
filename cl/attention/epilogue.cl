/* From a work-item's results to `out`, or to the work space if the keys are split. */
#pragma once

#include "cl/attention/finish.cl"
#include "cl/attention/softmax.cl"
#include "cl/attention/store_row.cl"

#define UNSHIFT (1.0f / (1 << WEIGHT_SHIFT))

INLINE void store_partial_row(const ptl_cl_attention *p, const buffers *x, const task *t, int row,
                              float reference, float sum, const float *results)
{
    __global float *partial = partial_row(p, x, t->in_round, own_row(row));
    store_row(PTL_CL_F32, true, partial, 0, 1, TILE_COLS, row, results, UNSHIFT);
    if (first_own_col() == 0)
        *(__global float2 *)(partial + TILE_COLS) = (float2)(reference, sum);
}

/* Stores the partial results and returns false, or else gives the factors that normalise the rows,
 * for store_tile(). */
INLINE bool finish_softmax(const ptl_cl_attention *p, const buffers *x, const task *t, softmax *s,
                           const float *results, float *factors, __local float *scratch)
{
    share_sum(s->sum, scratch);
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const int2 place = look_up_row(x, t, own_row(row));
        const float reference = s->reference[row] * score_unit(p);
        const float sum = t->is_bad ? NAN : s->sum[row] * UNSHIFT;
        factors[row] = 0;
        if (place.x >= 0 && t->splits > 1)
            store_partial_row(p, x, t, row, reference, sum, results);
        else if (place.x >= 0)
            factors[row] =
                UNSHIFT * finish_row(p, x, t, place, reference, sum, first_own_col() == 0);
    }
    return t->splits == 1;
}

INLINE void store_tile(const ptl_cl_attention *p, const buffers *x, const task *t,
                       const float *results, const float *factors)
{
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const int2 place = look_up_row(x, t, own_row(row));
        if (place.x >= 0)
            store_row(OUT_DTYPE, ALIGNED, x->out,
                      offset_of_row(&p->out, t, place) + t->first_col * p->out.col_stride,
                      p->out.col_stride, p->cols - t->first_col, row, results, factors[row]);
    }
}
