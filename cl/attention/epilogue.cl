/* From a work-item's results to `out`, or to the work space if the keys are split. */
#pragma once

#include "cl/attention/finish.cl"
#include "cl/attention/softmax.cl"

#define UNSHIFT (1.0f / (1 << WEIGHT_SHIFT))

/* The first `count` of RUN results. */
INLINE void store_run(int dtype, bool is_aligned, __global void *data, long offset, long stride,
                      int count, const float *results, float factor)
{
    const float4 values =
        factor * (float4)(results[0], results[1], results[RUN - 2], results[RUN - 1]);
    const uint4 bits = dtype == PTL_CL_F32 ? as_uint4(values) : to_bits(dtype, values);
    if (!is_aligned)
        store_strided(dtype, data, offset, stride, min(count, RUN), bits);
#if RUN == 4
    else if (count > 0)
        store_quad(dtype, data, offset, bits);
#else
    else if (count > 0 && dtype == PTL_CL_F32)
        *(__global uint2 *)((__global uint *)data + offset) = bits.xy;
    else if (count > 0)
        *(__global uint *)((__global ushort *)data + offset) = pack_pair(dtype, values.x, values.y);
#endif
}

/* `offset` is that of the tile's first column, of which `cols` exist. */
INLINE void store_row(int dtype, bool is_aligned, __global void *data, long offset, long stride,
                      int cols, int row, const float *results, float factor)
{
    const long step = is_aligned ? 1 : stride;
    offset += first_own_col() * step;
    cols -= first_own_col();
    UNROLL_CALLS(
        run, RESULTS / RUN,
        store_run(dtype, is_aligned, data, offset + col_distance(run * RUN, TILE_COLS) * step, step,
                  row_index(run * RUN, TILE_COLS) == row ? cols - col_distance(run * RUN, TILE_COLS)
                                                         : 0,
                  results + run * RUN, factor));
}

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
