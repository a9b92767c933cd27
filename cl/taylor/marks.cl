/* How sum.cl finds the marks and leaves the traces that taylor_marks.h describes. */
#pragma once

#include "cl/taylor/tokens.cl"
#include "cl/tile/range.cl"
#include "src/core/taylor_marks.h"

typedef struct marking {
    uint tiny_columns[WIDTH / 4]; /* of the keys: a bit for each in a quad */
    bool is_on;
} marking;

/* Ends in a barrier. */
INLINE void start_marking(const ptl_cl_taylor *p, bool is_first_tile, __local marking *found)
{
    FOR_OWN (i, ITEM, WIDTH / 4)
        found->tiny_columns[i] = 0;
    if (ITEM == 0)
        found->is_on = p->marking == PTL_CL_MARKS_ALWAYS && is_first_tile;
    barrier(CLK_LOCAL_MEM_FENCE);
}

/* Forward, a walk's first key tells whether the others need marking. No f16 is tiny. Only the first
 * tile of features stores the marks, but any may have a trace to leave. */
INLINE void sample_key(const ptl_cl_taylor *p, const walk *w, const token_tile *factors,
                       const token_tile *values, bool is_first_tile, __local marking *found)
{
    if (DTYPE == PTL_CL_F16 || p->marking != PTL_CL_MARKS_BY_SAMPLE)
        return;
    const int cols = is_first_tile ? min(values->cols, STRIP) : 0;
    FOR_OWN (col, w->item, cols + (p->exports ? p->width : 0)) {
        const ptl_cl_matrix *k = factors->layout, *v = values->layout;
        const __global element *sample =
            col < cols
                ? values->data + w->first * v->outer_stride + col * v->inner_stride
                : factors->data + w->first * k->outer_stride + (col - cols) * k->inner_stride;
        const float size = fabs(load_float(DTYPE, sample, 0));
        if (load_weights(w->of, w->first, true).x == 0 | size < PTL_TAYLOR_AMPLE)
            found->is_on = true;
    }
}

INLINE float4 largest_in_columns(uint16 bits, int lines)
{
    const float16 x = fabs(patch_values(bits));
    float4 most = x.s0123;
    if (lines > 1)
        most = fmax(most, x.s4567);
    if (lines > 2)
        most = fmax(most, fmax(x.s89ab, x.scdef));
    return most;
}

INLINE void mark_values(walk *w, uint16 patch)
{
    range sizes = EMPTY_RANGE;
    widen_by_four(&sizes, largest_in_columns(patch, 4));
    w->met |= ptl_taylor_mark_values(least_of(sizes), sizes.largest) << PTL_CL_FIRST_MARK;
}

/* For a patch from column `col` on. */
INLINE void mark_keys(walk *w, uint16 patch, int lines, uint col, __local marking *found)
{
    const float4 most = largest_in_columns(patch, lines);
    const int4 bits = most > 0 & most < PTL_TAYLOR_TINY & (int4)(1, 2, 4, 8);
    const uint tiny = bits.x | bits.y | bits.z | bits.w;
    if (DTYPE != PTL_CL_F16 && tiny) {
        w->met |= PTL_TAYLOR_TINY_KEYS << PTL_CL_FIRST_MARK;
        atomic_or(&found->tiny_columns[col / 4], tiny);
    }
}

/* For a group's features, once it has stored them in `last_col`. */
INLINE void leave_traces(const ptl_cl_taylor *p, __global float *last_col, int first_feature,
                         const __local marking *found)
{
    barrier(CLK_GLOBAL_MEM_FENCE);
    FOR_OWN (col, ITEM, p->width) {
        const int square = feature_of(p, col, col);
        if (found->tiny_columns[col / 4] >> col % 4 & 1 && square >= first_feature &&
            square < first_feature + GROUP_ROWS && last_col[square] == 0)
            last_col[square] = p->trace;
    }
}
