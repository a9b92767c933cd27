/* How sum.cl finds the marks and leaves the traces that taylor_marks.h describes. */
#pragma once

#include "cl/taylor/tokens.cl"
#include "cl/tile/range.cl"
#include "src/core/taylor_marks.h"

/* Columns are those of the strip's values, and then of the factors. */
typedef struct marking {
    uint tiny_columns[(STRIP + WIDTH) / 4]; /* a bit for each in a quad */
    bool is_on;
} marking;

/* Ends in a barrier. */
INLINE void start_marking(const ptl_cl_taylor *p, bool is_first_tile, __local marking *found)
{
    FOR_OWN (i, ITEM, (STRIP + WIDTH) / 4)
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
    if (DTYPE == PTL_CL_F16 || p->marking != PTL_CL_MARKS_BY_SAMPLE ||
        !(is_first_tile || p->exports))
        return;
    const int cols = min(values->cols, STRIP);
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

/* For a patch of keys or of values, from column `col` on. */
INLINE void mark_patch(walk *w, uint16 bits, int lines, bool is_values, uint col,
                       __local marking *found)
{
    const float4 most = largest_in_columns(bits, lines);
    range sizes = EMPTY_RANGE;
    widen_by_four(&sizes, most);
    w->met |= (is_values ? ptl_taylor_mark_values(least_of(sizes), sizes.largest)
                         : ptl_taylor_mark_keys(least_of(sizes)))
              << PTL_CL_FIRST_MARK;
    if (DTYPE != PTL_CL_F16 && least_of(sizes) < PTL_TAYLOR_TINY) {
        const int4 tiny = most > 0 & most < PTL_TAYLOR_TINY & (int4)(1, 2, 4, 8);
        atomic_or(&found->tiny_columns[(is_values ? col : STRIP + col) / 4],
                  tiny.x | tiny.y | tiny.z | tiny.w);
    }
}

/* For a group's features and strip, once it has stored them in `state`. */
INLINE void leave_traces(const ptl_cl_taylor *p, __global float *state, int strip,
                         int first_feature, const __local marking *found)
{
    barrier(CLK_GLOBAL_MEM_FENCE);
    FOR_OWN (col, veiled_item(strip), STRIP + (strip == 0 ? p->width : 0)) {
        if ((found->tiny_columns[col / 4] >> col % 4 & 1) == 0)
            continue;
        const bool is_values = col < STRIP;
        const int feature =
            is_values ? constant_feature(p) : feature_of(p, col - STRIP, col - STRIP);
        __global float *sum =
            state + (is_values ? ((long)strip * p->features + feature) * STRIP + col
                               : last_col_offset(p) + feature);
        if (feature >= first_feature && feature < first_feature + GROUP_ROWS && *sum == 0)
            *sum = ptl_taylor_trace(is_values, p->keeps_subnormals);
    }
}
