/* From q.k to logits, with -Inf for each key that a row doesn't see. The including file supplies a
 * layout: see softmax.cl. */
#pragma once

#include "cl/attention/sources.cl"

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
    return load_float(MASK_DTYPE, mask, offset);
}

/* The same for one of an aligned run, which all come in one load. */
INLINE float mask_value_in_run(const __global void *mask, long run_offset, int index)
{
    if (MASK_DTYPE == PTL_CL_BOOL) {
        const __global uchar *run = (const __global uchar *)mask + run_offset;
        const uint bytes = RUN == 4 ? *(const __global uint *)run : *(const __global ushort *)run;
        return bytes & 0xffU << 8 * index ? 0 : -INFINITY;
    }
    uint4 bits;
    if (RUN == 4)
        bits = load_quad(MASK_DTYPE, mask, run_offset);
    else if (MASK_DTYPE == PTL_CL_F32)
        bits = (*(const __global uint2 *)((const __global uint *)mask + run_offset)).xyxy;
    else
        bits = (uint4) * (const __global uint *)((const __global ushort *)mask + run_offset) >>
                   (uint4)(0, 16, 0, 0) &
               0xffff;
    const float4 values = to_floats(MASK_DTYPE, bits);
    return index == 0 ? values.x : index == 1 ? values.y : index == 2 ? values.z : values.w;
}

/* A row's view of a step. Keys count from the step's first. */
typedef struct row_view {
    int lowest, highest;
    long mask_offset;
} row_view;

/* A row that doesn't exist sees nothing, and reads the first one's mask. */
INLINE row_view view_of_row(const ptl_cl_attention *p, const buffers *x, const task *t,
                            key_step step, int row)
{
    const int2 found = look_up_row(x, t, row), place = max(found, (int2)0);
    const int last = step.first + (found.x < 0 ? 0 : step.count) - 1;
    return (row_view){clamp(t->lowest + place.y, step.first, step.first + KEYS) - step.first,
                      clamp(t->highest + place.y, step.first - 1, last) - step.first,
                      offset_of_row(&p->mask, t, place) +
                          (t->key_origin + step.first) * p->mask.col_stride};
}

INLINE bool sees(const ptl_cl_attention *p, const buffers *x, key_step step, row_view view, int key)
{
    const long offset = view.mask_offset + min(key, step.count - 1) * p->mask.col_stride;
    return key >= view.lowest & key <= view.highest &
           (!MASK_DTYPE || mask_value(x->mask, offset) != -INFINITY);
}

/* For every step. A key in a bad page gets NaN. */
INLINE void make_logits(const ptl_cl_attention *p, const __local paged_rows *pages, float *scores)
{
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++) {
        if (LOGITS != PTL_CL_RAW_LOGITS)
            scores[i] *= p->scale;
        if (LOGITS == PTL_CL_CAPPED_LOGITS)
            scores[i] = p->softcap * logit_tanh(scores[i] * (1 / p->softcap));
        if (PAGED && pages->k[first_own_col() + col_distance(i, KEYS)] == NO_ROW)
            scores[i] = NAN;
    }
}

/* How many of a work-item's keys in a row lie less than `distance` from its first. */
INLINE int count_own_keys(int distance)
{
    const uint turn = NEIGHBOURS * ROW_ITEMS, ahead = max(distance, 0);
    return ahead / turn * NEIGHBOURS + min(ahead % turn, (uint)NEIGHBOURS);
}

#if SCORES / OWN_ROWS > 32
#error "a row's keys must fit the bits of a word"
#endif

/* A bit for each of those. */
INLINE uint own_keys_below(int key)
{
    return (uint)((1UL << count_own_keys(key - first_own_col())) - 1);
}

/* A hidden key's score may be anything, so it is replaced and not added to. With `is_plain`, the
 * step is whole and the mask's runs are aligned. */
INLINE void mask_row(const ptl_cl_attention *p, const buffers *x, key_step step, row_view view,
                     int row, bool is_plain, float *scores)
{
    const long stride = is_plain ? 1 : p->mask.col_stride;
    const uint seen = own_keys_below(view.highest + 1) & ~own_keys_below(view.lowest);
    const long own_offset = view.mask_offset + first_own_col() * stride;
    UNROLL_ON_GPU
    for (int i = 0; i < SCORES; i++) {
        if (row_index(i, KEYS) != row)
            continue;
        const int distance = col_distance(i, KEYS);
        bool is_seen = seen & 1U << count_own_keys(distance);
        if (MASK_DTYPE) {
            /* Loads with no condition can all start at once. */
            const int along = min(distance, step.count - 1 - first_own_col());
            const float added =
                is_plain
                    ? mask_value_in_run(x->mask, own_offset + distance / RUN * RUN, distance % RUN)
                    : mask_value(x->mask, own_offset + along * stride);
            is_seen &= added != -INFINITY;
            if (MASK_DTYPE != PTL_CL_BOOL)
                scores[i] += added;
        }
        scores[i] = is_seen ? scores[i] : -INFINITY;
    }
}

/* For a step of which a row may not see all. */
INLINE void apply_masks(const ptl_cl_attention *p, const buffers *x, const task *t, key_step step,
                        float *scores)
{
    UNROLL_ON_GPU
    for (int row = 0; row < OWN_ROWS; row++) {
        const row_view view = view_of_row(p, x, t, step, own_row(row));
        if (!MASK_DTYPE || (p->mask_vector_width >= RUN &&
                            (t->key_origin + step.first) % RUN == 0 && step.count == KEYS))
            mask_row(p, x, step, view, row, true, scores);
        else
            mask_row(p, x, step, view, row, false, scores);
    }
}
