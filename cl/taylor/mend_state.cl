/* Mends the sum of a run of keys, where it goes into the caller's state: see input_sizes.cl. What
 * it loses could matter to any later query, whereas the call's own are judged by doubts.cl. */
#pragma once

#include "cl/taylor/input_sizes.cl"

/* Terms, after which a running sum is put aside. */
#define MENDED_STRETCH 32

INLINE float load_factor(const ptl_cl_taylor *p, const tokens *keys, long key, int place)
{
    const ptl_cl_matrix *x = &p->terms.factors;
    if (place >= p->width)
        return place == place_of_one(p);
    return load_float(DTYPE, keys->factors, key * x->outer_stride + place * x->inner_stride);
}

/* Sixteen columns of a feature's row. */
INLINE float16 sum_feature(const ptl_cl_taylor *p, const tokens *keys, long2 span, int feature,
                           long first_col)
{
    const int2 places = factors_of(p, feature);
    float16 sum = 0, stretch = 0;
    NO_UNROLL
    for (long key = span.x; key < span.y; key++) {
        if (load_weights(keys, key, true).x != 0)
            stretch += load_factor(p, keys, key, places.x) * load_factor(p, keys, key, places.y) *
                       load_cols(keys->values, &p->terms.values, key, first_col, p->cols);
        if (key % MENDED_STRETCH == 0) {
            sum += stretch;
            stretch = 0;
        }
    }
    return sum + stretch;
}

/* For a group's features and strip, once it has stored them. The last column is left as it is, as
 * its values are 1. */
INLINE void mend_state(const ptl_cl_taylor *p, token_buffers buffers, __global float *workspace,
                       long matrix, int first_slot, int slots, int strip, int first_feature,
                       __local input_sizes *sizes)
{
    if (!sizes->has_suspect)
        return;
    p = veiled_arguments(p, sizes);
    const tokens keys = find_tokens(p, &p->terms, buffers, matrix, 0);
    const long first = (p->first_slot + first_slot) * p->segment_tokens;
    const long2 span = (long2)(first, min(first + slots * p->segment_tokens, p->terms.count));
    survey(&keys, false, span.xyy, p->width, 1, &sizes->factors);
    survey(&keys, true, span.xyy, p->cols, 1, &sizes->term_values);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    const int features = magnifies_pairs(sizes->factors, sizes->term_values)
                             ? min(p->features - first_feature, GROUP_ROWS)
                             : 0;
    __global float *rows = total_of(p, workspace, matrix) + slot_offset(p, first_slot) +
                           ((long)strip * p->features + first_feature) * STRIP;
    FOR_OWN (which, ITEM, features * (STRIP / 16))
        ((__global float16 *)rows)[which] =
            sum_feature(p, &keys, span, first_feature + which / (STRIP / 16),
                        (long)strip * STRIP + which % (STRIP / 16) * 16);
}
