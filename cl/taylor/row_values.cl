/* The rows' values, which the backward pass keeps in registers as a left operand. */
#pragma once

#include "cl/taylor/rows.cl"
#include "src/core/taylor_marks.h"

/* What a warp keeps of its rows in registers. */
typedef struct held_rows {
    left_stack factors[HOLDS_FACTORS ? WIDTH / 16 : 1];
    left_stack values[HAS_VALUES ? STRIP / 16 : 1];
    float last_col[OWN_ROWS]; /* 0 after the first strip, so that it counts once */
    long first_value_col;
    bool are_large; /* the lane's values, if they are d_out */
} held_rows;

/* A lane's values i and i + 1 in a fragment of the strip of the rows' values from `first_col` on.
 * Rows beyond the last repeat it, and columns beyond the last are 0. */
INLINE float2 load_two_values(const ptl_cl_taylor *p, const task *t, int fragment, long first_col,
                              int stack, int i)
{
    const ptl_cl_matrix *x = &p->rows.values;
    const int row =
        min(row_in_group(fragment * ACC_ROWS + acc_row(i)) + t->item - ITEM, t->count - 1);
    const int col = acc_coord(0).y, distance = 16 * stack + acc_col_distance(i);
    const int count = left_of(first_col, p->cols, STRIP) - col - distance;
    const __global element *first =
        t->rows.values + t->first_row * x->outer_stride + first_col * x->inner_stride;
    const __global element *at = first + (row * (int)x->outer_stride + col) + distance;
    uint4 bits = 0;
    if (!ALIGNED)
        bits =
            load_strided(DTYPE, first, row * x->outer_stride + (col + distance) * x->inner_stride,
                         x->inner_stride, min(count, 2));
    else if (count > 0 && DTYPE == PTL_CL_F32)
        bits.xy = *(const __global uint2 *)at;
    else if (count > 0)
        bits.x = *(const __global uint *)at;
    if (ALIGNED && DTYPE != PTL_CL_F32)
        bits.xy = (uint2)(bits.x & 0xffff, bits.x >> 16);
    return to_floats(DTYPE, bits).xy;
}

INLINE void hold_stack(const ptl_cl_taylor *p, const task *t, long first_col, int stack,
                       left_stack lefts, range *found)
{
#if ACC_SIZE == 16 && ON_CPU
    float16 largest = 0; /* only a matrix unit needs the least */
#endif
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < t->fragments; fragment++) {
        float values[ACC_SIZE];
        UNROLL_CALLS(i, ACC_SIZE / 2,
                     vstore2(load_two_values(p, t, fragment, first_col, stack, 2 * i), i, values));
#if ACC_SIZE == 16 && ON_CPU
        const float16 sizes = fabs(vload16(0, values));
        largest = sizes > largest ? sizes : largest;
#else
        UNROLL_CALLS(i, ACC_SIZE, widen_range(found, values[i]));
#endif
        make_left(lefts, fragment, values, INPUT_PARTS);
    }
#if ACC_SIZE == 16 && ON_CPU
    widen_by_sixteen(found, largest);
#endif
}

INLINE void hold_values(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                        long first_col, held_rows *held)
{
    held->first_value_col = first_col;
    UNROLL_ON_GPU
    for (int own = 0; own < t->fragments * ACC_ROWS; own++) {
        const bool counts =
            !WEIGHS && !PAIRS_ONLY && first_col == 0 && row_in_group(own) < t->count;
        held->last_col[own] = load_weights(&t->rows, t->first_row + row_in_group(own), counts).y;
    }
    range found = EMPTY_RANGE;
#if defined(INTEL_SUB_GROUP) && UNIT
    /* Intel's compiler won't unroll so long a loop, and would then keep the values in memory. */
    hold_stack(p, t, first_col, 0, held->values[0], &found);
    hold_stack(p, t, first_col, 1, held->values[1], &found);
    hold_stack(p, t, first_col, 2, held->values[2], &found);
    hold_stack(p, t, first_col, 3, held->values[3], &found);
#else
    UNROLL_CALLS(stack, count_stacks(p->cols - first_col, STRIP),
                 hold_stack(p, t, first_col, stack, held->values[stack], &found));
#endif
    note_row_inputs(p, shared, found, false);
    /* f16 has too little range for any harm, and its losses are often scaled up. */
    held->are_large = DTYPE != PTL_CL_F16 && ptl_taylor_is_large(found.largest);
}

/* Starts a pass with a strip of the values. Ends in a barrier. */
INLINE void hold_rows(const ptl_cl_taylor *p, const task *t, __local shared_memory *shared,
                      long first_col, held_rows *held)
{
    const uint16 early = start_rows(p, t);
    hold_values(p, t, shared, first_col, held);
    stage_rows(p, t, early, shared);
    start_pass(t, shared);
}

/* The values of `some` fragments, from x up to y, times a tile's lines. Factor gradients add their
 * last columns times each other. */
INLINE void multiply_values(const ptl_cl_taylor *p, held_rows *held, int2 some, float_tile tile,
                            const __local float *last_col, float *dots)
{
    UNROLL_ON_GPU
    for (int stack = 0; stack < tile.outers / 16; stack++) {
        UNROLL_ON_GPU
        for (int fragment = some.x; fragment < some.y; fragment++) {
            UNROLL
            for (int i = 0; i < ACC_SIZE; i += 2)
                vstore2(PAIRS_ONLY || WEIGHS ? 0
                                             : own_two(last_col + 16 * stack, i) *
                                                   held->last_col[fragment * ACC_ROWS + acc_row(i)],
                        0, dots + stack * STACK + fragment * ACC_SIZE + i);
        }
    }
    const product_size size = {some.y, count_stacks(p->cols - held->first_value_col, STRIP),
                               tile.outers / 16, INPUT_PARTS, some.x};
    multiply_floats(dots, held->values, size, tile, 0, PARTS == 3 ? FULLY : QUICKLY);
}

/* Adds each row of a fragment times the same row of another to a lane's sums. */
INLINE void add_row_products(float *sums, const float *x, const float *y)
{
#if ACC_SIZE == 16 && ON_CPU
    *sums += sum_of_sixteen(vload16(0, x) * vload16(0, y));
#else
    UNROLL
    for (int i = 0; i < ACC_SIZE; i++)
        sums[acc_row(i)] += x[i] * y[i];
#endif
}
