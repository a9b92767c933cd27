/* From q.k to logits, with -Inf for each key that a row doesn't see. The including file supplies a
 * layout: see softmax.cl. */
#pragma once

#include "cl/attention/keys.cl"

/* Whether the step is short, or the band hides any of its keys from any token. */
INLINE bool cuts_band(const task *t, key_step step)
{
    return step.count < KEYS || step.first < t->lowest + t->tokens - 1 ||
           step.first + KEYS - 1 > t->highest;
}

/* What the mask adds to a logit. */
INLINE float mask_value(const __global void *mask, long offset)
{
    if (MASK_DTYPE == PTL_CL_BOOL)
        return ((const __global uchar *)mask)[offset] ? 0 : -INFINITY;
    return to_floats(MASK_DTYPE, (uint4)load_one(MASK_DTYPE, mask, offset)).x;
}

/* A row's view of a step. Keys count from the step's first. */
typedef struct row_view {
    int lowest, highest;
    long mask_offset;
} row_view;

/* A row that doesn't exist takes the last one's view. */
INLINE row_view view_of_row(const ptl_cl_attention *p, const task *t, key_step step, int row)
{
    int2 place = place_of_row(p, row);
    place.y = min(place.y, t->tokens - 1);
    return (row_view){max(t->lowest + place.y, 0) - step.first,
                      min(max(t->highest + place.y, -1) - step.first, step.count - 1),
                      offset_of_row(&p->mask, t, place) +
                          (t->key_origin + step.first) * p->mask.col_stride};
}

INLINE bool sees(const ptl_cl_attention *p, const buffers *x, row_view view, int key)
{
    return key >= view.lowest && key <= view.highest &&
           (!MASK_DTYPE ||
            mask_value(x->mask, view.mask_offset + key * p->mask.col_stride) != -INFINITY);
}

/* For every step. `places` are the step's, if its keys are paged. */
INLINE void make_logits(const ptl_cl_attention *p, const __local int2 *places, float *scores)
{
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++) {
        if (LOGITS != PTL_CL_RAW_LOGITS)
            scores[i] *= p->scale;
        if (LOGITS == PTL_CL_CAPPED_LOGITS)
            scores[i] = p->softcap * tanh(scores[i] * (1 / p->softcap));
        if (PAGED && places[first_own_col() + col_distance(i, KEYS)].x < 0)
            scores[i] = NAN;
    }
}

/* For a step of which a row may not see all. A hidden key's score may be anything, so it is
 * replaced and not added to. */
INLINE void apply_masks(const ptl_cl_attention *p, const buffers *x, const task *t, key_step step,
                        float *scores)
{
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const row_view view = view_of_row(p, t, step, own_row(row));
        const int lowest = view.lowest - first_own_col(), highest = view.highest - first_own_col();
        UNROLL_ON_GPU
        for (int i = 0; i < SCORES; i++) {
            if (row_index(i, KEYS) != row)
                continue;
            const int distance = col_distance(i, KEYS);
            bool is_hidden = distance < lowest | distance > highest;
            if (MASK_DTYPE) {
                /* A load with no condition lets them all start at once. */
                const int key = min(first_own_col() + distance, step.count - 1);
                const float added =
                    mask_value(x->mask, view.mask_offset + key * p->mask.col_stride);
                is_hidden |= added == -INFINITY;
                if (MASK_DTYPE != PTL_CL_BOOL)
                    scores[i] += added;
            }
            scores[i] = is_hidden ? -INFINITY : scores[i];
        }
    }
}
