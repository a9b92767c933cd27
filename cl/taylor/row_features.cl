/* The rows' features, which a lane makes for a slab at a time, in a state's order. */
#pragma once

#include "cl/taylor/state_steps.cl"

INLINE bool has_feature(const ptl_cl_taylor *p, const task *t, uint step, uint row)
{
    return step * STATE_STEP + row < p->features;
}

INLINE uint feature_in_step(const ptl_cl_taylor *p, const task *t, uint step, uint row, uint line)
{
    return step * STATE_STEP + row + line;
}

/* A diagonal slab's cell is (slope * first factor + intercept) times the second. A square counts
 * half. k_cross_mm has none, and they may overflow where its pairs don't. */
INLINE void weigh_cells(const ptl_cl_taylor *p, __local shared_memory *shared)
{
    const float mantissa = p->rows.mantissa, lesser = PAIRS_ONLY ? 0 : mantissa;
    FOR_OWN (cell, ITEM, 16) {
        const int above = cell % 4 - cell / 4;
        const bool is_first = cell == LAST_FACTOR_CELL, is_second = above < 0 && !is_first;
        shared->slopes[cell] = above > 0    ? mantissa * mantissa
                               : above == 0 ? mantissa * lesser / 2
                                            : is_first * lesser;
        shared->intercepts[cell] = cell == CONSTANT_CELL ? !PAIRS_ONLY : is_second * lesser;
    }
}

/* `places` are those of the slab's two quads. */
INLINE void make_fragment(const ptl_cl_taylor *p, const __local shared_memory *shared, int fragment,
                          int2 places, bool is_diagonal, float *features)
{
    const uint first_col = acc_coord(0).y;
    UNROLL
    for (int i = 0; i < ACC_SIZE; i += 2) {
        const __local float *factors =
            shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))];
        const int a = first_col / 4 + acc_col_distance(i) / 4,
                  b = first_col % 4 + acc_col_distance(i) % 4;
        float2 first = factors[places.x + a];
        float2 second = *(const __local float2 *)(factors + places.y + b);
        if (is_diagonal) {
            first = own_two(shared->slopes, i) * first + own_two(shared->intercepts, i);
            second.x = a % 2 == 1 && b == 0 ? 1 : second.x;
        } else {
            first *= p->rows.mantissa * p->rows.mantissa;
        }
        vstore2(first * second, i / 2, features);
    }
}

/* Returns the next slab's places. One beyond the last meets rows of zeros. */
INLINE int2 make_slab(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                      int2 places, float *features)
{
    if (places.x < places.y)
        UNROLL_CALLS(i, t->fragments,
                     make_fragment(p, shared, i, places, false, features + i * ACC_SIZE));
    else
        UNROLL_CALLS(i, t->fragments,
                     make_fragment(p, shared, i, places, true, features + i * ACC_SIZE));
    return places.x < places.y ? places + (int2)(4, 0) : (int2)(0, places.y + 4);
}
