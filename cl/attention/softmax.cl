/* The online softmax. The including file supplies a layout, which says what a work-item holds:
 *
 *   OWN_ROWS, own_row(i)     its rows of the tile
 *   ROW_ITEMS, NEIGHBOURS    so many work-items share a row, taking so many columns each in turns
 *   SCORES, RESULTS          how many of a step's KEYS scores, and of the TILE_COLS results
 *   row_index(i, cols)       which own row value i lies in, among those of `cols` columns
 *   first_own_col() + col_distance(i, cols)    its column. RUN values from a multiple of RUN on
 *                            are neighbours
 *   share_max(values, scratch), share_sum(...)    each row's, over the work-items that share it
 *   weight_exp2(x), logit_tanh(x) */
#pragma once

#include "cl/attention/tasks.cl"

/* f16's weights are scaled up by a power of two, so that small ones keep their bits. */
#define WEIGHT_SHIFT (DTYPE == PTL_CL_F16 ? 4 : 0)
#define USUAL_SLACK 6.0f
/* Up to this size, rounding the reference's exponent costs less than rounding a 16-bit weight. */
#define MOST_FUSED_EXPONENT (DTYPE == PTL_CL_F32 ? 0.0f : 256.0f)

typedef struct softmax {
    float reference[OWN_ROWS]; /* in the scores' units; -Inf until the row sees a key */
    float sum[OWN_ROWS];       /* of the work-item's own weights */
    float shrink[OWN_ROWS];    /* what the last step has yet to multiply the results by */
} softmax;

/* A score times this is a logit. */
INLINE float score_unit(const ptl_cl_attention *p)
{
    return LOGITS == PTL_CL_RAW_LOGITS ? p->scale : 1;
}

/* And times this, a power of two. */
INLINE float exponent_factor(const ptl_cl_attention *p)
{
    return score_unit(p) * M_LOG2E_F;
}

INLINE void start_softmax(softmax *s, float *results)
{
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++) {
        s->reference[row] = -INFINITY;
        s->sum[row] = 0;
    }
    UNROLL_ON_GPU
    for (int i = 0; i < RESULTS; i++)
        results[i] = 0;
}

/* Turns a step's scores into weights. A row's reference follows its largest logit only when that
 * gets more than `slack` powers of two ahead, so that the results are seldom rescaled. */
INLINE void take_weights(const ptl_cl_attention *p, softmax *s, float *scores, float slack,
                         __local float *scratch)
{
    const float factor = exponent_factor(p);
    float largest[OWN_ROWS], offsets[OWN_ROWS], bases[OWN_ROWS];
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++)
        largest[row] = s->reference[row];
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++)
        largest[row_index(i, KEYS)] = fmax(largest[row_index(i, KEYS)], scores[i]);
    share_max(largest, scratch);

    bool is_large = MOST_FUSED_EXPONENT == 0;
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++) {
        const float growth = (largest[row] - s->reference[row]) * factor;
        s->shrink[row] = weight_exp2(growth > slack ? -growth : 0);
        s->reference[row] = growth > slack ? largest[row] : s->reference[row];
        s->sum[row] *= s->shrink[row];
        bases[row] = s->reference[row] == -INFINITY ? 0 : s->reference[row];
        offsets[row] = WEIGHT_SHIFT - bases[row] * factor;
        is_large |= fabs(offsets[row]) > MOST_FUSED_EXPONENT;
    }
    if (is_large) {
        UNROLL_ON_GPU
        for (int i = 0; i < SCORES; i++)
            scores[i] -= bases[row_index(i, KEYS)];
        UNROLL
        for (int row = 0; row < OWN_ROWS; row++)
            offsets[row] = WEIGHT_SHIFT;
    }
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++) {
        scores[i] = weight_exp2(fma(scores[i], factor, offsets[row_index(i, KEYS)]));
        s->sum[row_index(i, KEYS)] += scores[i];
    }
}

/* Between take_weights() and adding that step's products. */
INLINE void rescale_results(const softmax *s, float *results)
{
    bool shrinks = false;
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++)
        shrinks |= s->shrink[row] != 1;
    if (shrinks) {
        UNROLL_ON_GPU
        for (int i = 0; i < RESULTS; i++)
            results[i] *= s->shrink[row_index(i, TILE_COLS)];
    }
}
