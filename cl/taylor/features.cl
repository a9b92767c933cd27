/* The order of the features in the work space, which lets a lane make its own from few factors.
 *
 * The factors come in quads, and features in slabs of 16 cells. Each pair of quads I <= J has a
 * slab, whose cell 4a + b is factor 4I + a times factor 4J + b. Where I = J the slab is diagonal,
 * and the cells with a > b, which would repeat a pair, hold the factors themselves:
 *
 *     x0*x0   x0*x1   x0*x2   x0*x3
 *       c     x1*x1   x1*x2   x1*x3
 *      x0      x1     x2*x2   x2*x3
 *      x3       0      x2     x3*x3
 *
 * c is the constant 1 in the last slab, where it least disturbs a running sum, and 0 elsewhere.
 * Cells eight apart have the same second factor, which in x3 and c is the constant. */
#pragma once

#include "cl/taylor/arguments.h"
#include "cl/tile/elements.cl"

#define STRIP PTL_CL_STRIP_COLS
#define ITEM ((int)get_local_id(0))

#define CONSTANT_CELL 4
#define LAST_FACTOR_CELL 12
#define EMPTY_CELL 13
#define FACTOR_CELLS 0xce98 /* of x0 to x3, four bits each */

/* The constant counts as one more factor, after the last quad. The place after it holds 0. */
INLINE int place_of_one(const ptl_cl_taylor *p)
{
    return max((p->width + 3) & -4, 4);
}

INLINE int triangle(uint n)
{
    return n * (n + 1) / 2;
}

/* Only j may be the constant. */
INLINE uint feature_of(const ptl_cl_taylor *p, uint i, uint j)
{
    const bool is_linear = j == place_of_one(p);
    const uint first = i / 4, second = is_linear ? first : j / 4;
    const uint cell = i <= j ? i % 4 * 4 + j % 4 : j % 4 * 4 + i % 4;
    return 16 * (triangle(max(first, second)) + min(first, second)) +
           (is_linear ? FACTOR_CELLS >> i % 4 * 4 & 15 : cell);
}

INLINE int constant_feature(const ptl_cl_taylor *p)
{
    return p->features - 16 + CONSTANT_CELL;
}

/* The reverse, as places. A feature beyond the last is 0. */
INLINE int2 factors_of(const ptl_cl_taylor *p, uint feature)
{
    const int slab = feature / 16, cell = feature % 16, one = place_of_one(p);
    /* Halfway between two slabs, so that the root's error can't matter. */
    const int second = (int)(native_sqrt(2.0f * slab + 1.25f) - 0.5f);
    const int2 pair = (int2)(4 * (slab - triangle(second)) + cell / 4, 4 * second + cell % 4);
    if (feature >= p->features)
        return (int2)(one + 1, one);
    if (pair.x <= pair.y)
        return pair;
    /* Branches would become a switch on four bits, which Oclgrind gets wrong. */
    const int is_empty =
        (cell == EMPTY_CELL) | ((cell == CONSTANT_CELL) & (feature != constant_feature(p)));
    return (int2)(cell == LAST_FACTOR_CELL ? pair.x : one + is_empty,
                  cell % 8 == CONSTANT_CELL ? one : pair.y);
}

/* Among the rows of k_cross_mm's result, for i < j. */
INLINE int pair_number(const ptl_cl_taylor *p, int i, int j)
{
    return i * (2 * p->width - i - 1) / 2 + j - i - 1;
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
