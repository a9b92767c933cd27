/* Finds the state that a tile of rows sees, and reads single elements of it. */
#pragma once

#include "cl/taylor/rows.cl"

/* The rows' state is the sum of two: see ptl_cl_taylor. */
typedef struct row_state {
    const __global float *sums; /* NULL if there is none */
    long rest;                  /* from there to the second, or 0 */
} row_state;

INLINE bool has_rest(row_state state)
{
    return HAS_RUNS && state.rest != 0;
}

/* An element of both. Adding them waits for the loads, so sum_of() comes as late as it can. */
INLINE float2 load_both(row_state state, long index)
{
    return (float2)(state.sums[index], HAS_RUNS ? state.sums[state.rest + index] : 0);
}

INLINE float sum_of(row_state state, float2 both)
{
    return has_rest(state) ? both.x + both.y : both.x;
}

/* A careful pass takes all the call's terms directly. */
INLINE row_state find_state(const ptl_cl_taylor *p, const task *t, bool is_careful)
{
    const bool is_first = p->is_causal && turn_of_segment(p, segment_of(p, t)) == 0;
    if ((is_careful || is_first) && !p->incoming)
        return (row_state){0};
    if (is_careful || !p->is_causal)
        return (row_state){t->total + (is_careful ? p->state_floats : 0)};
    const int slot = turn_of_segment(p, segment_of(p, t)) * p->terms.sharers - p->first_slot;
    const int in_run = HAS_RUNS ? slot & p->run_slots - 1 : 0;
    return (row_state){t->total + slot_offset(p, slot), -in_run * p->state_floats};
}

typedef struct state_counts {
    float2 terms, doubtful; /* those were left out */
} state_counts;

INLINE state_counts load_counts(const ptl_cl_taylor *p, row_state state)
{
    if (PAIRS_ONLY || !state.sums)
        return (state_counts){(float2)(PAIRS_ONLY && p->width > 1), (float2)0};
    return (state_counts){load_both(state, counts_offset(p)),
                          load_both(state, counts_offset(p) + 1)};
}

INLINE bool has_any(float2 count)
{
    return count.x != 0 || count.y != 0;
}

/* See taylor_marks.h. */
INLINE int load_marks(const ptl_cl_taylor *p, row_state state)
{
    const __global float *first = state.sums + counts_offset(p) + PTL_CL_FIRST_MARK;
    float4 counts = 0;
    NO_UNROLL
    for (int strip = 0; strip < p->strips; strip++, first += PTL_CL_STRIP_COUNTS) {
        counts += *(const __global float4 *)first;
        if (HAS_RUNS)
            counts += *(const __global float4 *)(first + state.rest);
    }
    const int4 bits = (counts != 0) & (int4)(1, 2, 4, 8);
    return bits.x | bits.y | bits.z | bits.w;
}

/* The second mark, which is all that the forward pass needs. */
INLINE bool has_tiny_values(const ptl_cl_taylor *p, row_state state, long strip)
{
    return has_any(
        load_both(state, counts_offset(p) + strip * PTL_CL_STRIP_COUNTS + PTL_CL_FIRST_MARK + 1));
}

INLINE float load_count(const ptl_cl_taylor *p, row_state state)
{
    return sum_of(state, load_both(state, last_col_offset(p) + constant_feature(p)));
}

/* A split state gives its first part. */
INLINE float load_element(const ptl_cl_taylor *p, row_state state, int feature, long first_col,
                          int col)
{
    const long row = first_col * p->features + feature * STRIP;
    if (PARTS != 2)
        return sum_of(state, load_both(state, row + col));
    const ushort first_part = ((const __global ushort *)(state.sums + row))[col / 4 * 8 + col % 4];
    return as_float((uint)first_part << 16);
}

/* The constant's row has the plain sums of the values. */
INLINE float load_value_sum(const ptl_cl_taylor *p, row_state state, long first_col, int col)
{
    return load_element(p, state, constant_feature(p), first_col, col);
}
