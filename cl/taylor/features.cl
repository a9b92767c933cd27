/* The order of the features in the work space, which lets a lane make its own from few factors.
 *
 * The factors come in quads, and features in slabs of 16. Each pair of quads I <= J has a slab,
 * whose row 4a + b is factor 4I + a times factor 4J + b. So where I = J, most pairs stand twice.
 * The last slabs have the factors themselves, and then the constant 1. */
#pragma once

#include "cl/taylor/arguments.h"
#include "cl/tile/elements.cl"

#define STRIP PTL_CL_STRIP_COLS
#define ITEM ((int)get_local_id(0))

/* The constant counts as one more factor, after the last quad. */
INLINE int place_of_one(const ptl_cl_taylor *p)
{
    return (p->width + 3) & -4;
}

INLINE int triangle(uint n)
{
    return n * (n + 1) / 2;
}

INLINE int count_pair_slabs(const ptl_cl_taylor *p)
{
    return triangle(place_of_one(p) / 4);
}

/* For i <= j. */
INLINE int feature_of(const ptl_cl_taylor *p, uint i, uint j)
{
    return j == place_of_one(p) ? 16 * count_pair_slabs(p) + i
                                : 16 * (triangle(j / 4) + i / 4) + i % 4 * 4 + j % 4;
}

/* The reverse. Beyond the constant, the first factor is the place after it. */
INLINE int2 factors_of(const ptl_cl_taylor *p, uint feature)
{
    const int slab = feature / 16, linear = feature - 16 * count_pair_slabs(p);
    if (linear >= 0)
        return (int2)(min(linear, place_of_one(p) + 1), place_of_one(p));
    /* Halfway between two slabs, so that the root's error can't matter. */
    const int second = (int)(native_sqrt(2.0f * slab + 1.25f) - 0.5f);
    return (int2)(4 * (slab - triangle(second)) + feature % 16 / 4, 4 * second + feature % 4);
}

INLINE long last_col_offset(const ptl_cl_taylor *p)
{
    return (long)p->features * STRIP * p->strips;
}

INLINE long counts_offset(const ptl_cl_taylor *p)
{
    return last_col_offset(p) + p->features;
}

/* Of a matrix in the round. The incoming state follows. */
INLINE __global float *total_of(const ptl_cl_taylor *p, __global float *workspace, long matrix)
{
    return workspace + p->states_offset + matrix * p->matrix_floats;
}

/* From the total, for a slot in the round. */
INLINE long slot_offset(const ptl_cl_taylor *p, long slot)
{
    return (slot + (p->incoming ? 2 : 1)) * p->state_floats;
}

/* Slots are in the order in which the rows come to see the segments. It is its own reverse. */
INLINE long turn_of_segment(const ptl_cl_taylor *p, long segment)
{
    return p->is_reversed ? p->segments - 1 - segment : segment;
}
