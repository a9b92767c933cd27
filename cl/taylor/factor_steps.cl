/* A state's rows in the order that gradients of factors take them: all of a tile's first factors i,
 * for one second factor j after another. */
#pragma once

#include "cl/taylor/state_steps.cl"

/* With MAKES_D_Q, one more has the constant's row of the state for every i. */
INLINE int count_second_factors(const ptl_cl_taylor *p)
{
    return place_of_one(p) + !PAIRS_ONLY + MAKES_D_Q;
}

/* As (i, j). */
INLINE uint2 pair_in_step(const task *t, uint step, uint row)
{
    return (uint2)((uint)t->first_col + row % TILE_COLS & -4,
                   step * (STATE_STEP / TILE_COLS) + row / TILE_COLS);
}

INLINE bool has_feature(const ptl_cl_taylor *p, const task *t, uint step, uint row)
{
    const uint2 pair = pair_in_step(t, step, row);
    return pair.x < place_of_one(p) && pair.y < count_second_factors(p);
}

INLINE uint feature_in_step(const ptl_cl_taylor *p, const task *t, uint step, uint row, uint line)
{
    const uint2 pair = pair_in_step(t, step, row);
    return MAKES_D_Q && pair.y > place_of_one(p) ? constant_feature(p)
                                                 : feature_of(p, pair.x | line, pair.y);
}

INLINE void add_stack(const ptl_cl_taylor *p, const task *t, const __local shared_memory *shared,
                      int j, const float *dots, float *acc)
{
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        UNROLL
        for (int i = 0; i < ACC_SIZE; i++) {
            const float factor = shared->factors[row_in_group(fragment * ACC_ROWS + acc_row(i))][j];
            acc[fragment * ACC_SIZE + i] +=
                p->rows.mantissa * factor * dots[fragment * ACC_SIZE + i];
        }
    }
}
