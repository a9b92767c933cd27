/* From scores to rounded weights, mostly without finding each row's largest score. That search is a
 * sixth of a step's instructions, and all the exponentials must wait for it.
 *
 * A step is first weighed against the references as they stand. If a row's weights then add up to
 * too much, or to NaN, the warp still has its scores and takes the full softmax. */
#pragma once

#include "cl/attention/hopper/stages.cl"

#include "cl/attention/softmax.cl"

/* With WEIGHT_SHIFT this is within f16. */
#define MOST_STEP_SUM (2048.0f * (1 << WEIGHT_SHIFT))

/* Also sets each row's offset of the exponents, which is NaN if it needs the full softmax again. */
INLINE void weigh_fully(const ptl_cl_attention *p, softmax *s, float *offsets, float *scores,
                        frag_a *weights)
{
    take_weights(p, s, scores, 0, 0);
    UNROLL
    for (int i = 0; i < KEYS / 16; i++)
        weights[i] = acc_to_a(scores + i * ACC_SIZE);
    UNROLL
    for (int row = 0; row < OWN_ROWS; row++) {
        const float offset = WEIGHT_SHIFT - s->reference[row] * exponent_factor(p);
        offsets[row] = fabs(offset) <= MOST_FUSED_EXPONENT ? offset : NAN;
    }
}

/* For a step after the first. The products of the step before must be finished. */
INLINE void weigh(const ptl_cl_attention *p, softmax *s, float *offsets, float *scores,
                  frag_a *weights, float *results)
{
    float sums[OWN_ROWS];
    UNROLL
    for (int i = 0; i < KEYS / 16; i++) {
        float own[ACC_SIZE];
        UNROLL
        for (int j = 0; j < ACC_SIZE; j++) {
            const int row = acc_row(j);
            own[j] = weight_exp2(fma(scores[i * ACC_SIZE + j], exponent_factor(p), offsets[row]));
            sums[row] = i == 0 && j == row * ACC_RUN ? own[j] : sums[row] + own[j];
        }
        weights[i] = acc_to_a(own);
        /* Or the compiler would round them only after the test, and hold them all until then. */
        __asm__ volatile("" ::"r"(weights[i].x), "r"(weights[i].y), "r"(weights[i].z),
                         "r"(weights[i].w));
    }
    if (any_in_warp(!(sums[0] + sums[1] <= MOST_STEP_SUM))) {
        weigh_fully(p, s, offsets, scores, weights);
        rescale_results(s, results);
    } else {
        s->sum[0] += sums[0];
        s->sum[1] += sums[1];
    }
}
