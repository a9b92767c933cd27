/* The end of a row's softmax, after all its keys. */
#pragma once

#include "cl/attention/tasks.cl"

/* Where a task's partial result for a row starts. */
INLINE __global float *partial_row(const ptl_cl_attention *p, const buffers *x, uint in_round,
                                   int row)
{
    return x->work + p->partials_offset +
           ((long)in_round * p->tile_tokens * p->pack_heads + row) *
               PTL_CL_PARTIAL_FLOATS(p->tile_cols);
}

/* `sum` is of exp(logit - reference). Adds the sink, stores the lse if `leads`, and returns what
 * normalises the row's results. */
INLINE float finish_row(const ptl_cl_attention *p, const buffers *x, const task *t, int2 place,
                        float reference, float sum, bool leads)
{
    float shrink = 1;
    if (p->sinks.exists) {
        const long at = p->sinks.offset + (long)(t->first_head + place.x) * p->sinks.stride;
        const float sink = load_float(p->sinks_dtype, x->sinks, at);
        if (sink != -INFINITY) {
            const float largest = fmax(reference, sink);
            shrink = exp(reference - largest);
            sum = sum * shrink + exp(sink - largest);
            reference = largest;
        }
    }
    if (p->has_lse && leads && t->first_col == 0)
        x->lse[offset_of_row(&p->lse, t, place)] = reference + log(sum);
    return sum == 0 ? 0 : shrink / sum;
}
