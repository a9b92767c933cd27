/* What all schedules share. A schedule turns a tile's number into a `work`. */
#pragma once

#include "cl/gemm/arguments.h"
#include "cl/tile/batch.cl"

/* The sides of a GEMM. Functions take one as a constant, and fold when inlined. */
#define A 0
#define B 1
#define C 2
#define MATRIX(p, side) ((side) == A ? &(p)->a : (side) == B ? &(p)->b : &(p)->c)

typedef struct work {
    long origin[3]; /* each side's offset, for the batch and the tile's corner */
    long batch;
    long first_row, first_col;
    int rows, cols;
    long k_begin, k_end;
    /* A sparse schedule lays a line's stored blocks end to end, and that is the tile's k axis (or
     * its n axis from first_col on, if c is sparse). */
    const __global int2 *blocks; /* position, index */
} work;

INLINE void find_batch(const ptl_cl_gemm *p, ordinal batch, work *w)
{
    w->batch = batch;
    UNROLL
    for (int side = A; side <= C; side++)
        w->origin[side] = MATRIX(p, side)->offset;
    UNROLL
    for (int axis = 0; axis < PTL_CL_BATCH_RANK; axis++) {
        if (axis >= p->batch_rank)
            continue;
        const ordinal index =
            axis + 1 < p->batch_rank ? take_digit(&batch, p->batch_shape[axis]) : batch;
        UNROLL
        for (int side = A; side <= B; side++)
            w->origin[side] += along_batch_axis(MATRIX(p, side), axis, index);
        w->origin[C] += (long)index * p->c.batch_strides[axis];
    }
}

/* Where a column of b or c lies, if they come in contiguous groups. */
INLINE long grouped_offset(const ptl_cl_gemm *p, int side, long col)
{
    return (col >> p->block_shift) * MATRIX(p, side)->block_stride +
           (col & ((1 << p->block_shift) - 1));
}

/* Tiles that run at the same time should cover a squarish area, so that they share operands in the
 * cache: walk groups of a few tile rows, column by column. Returns (row, column). */
INLINE long2 rasterise(ordinal tile, ordinal rows, ordinal cols, ordinal group_rows)
{
    group_rows = min(group_rows, rows);
    ordinal in_group = take_digit(&tile, group_rows * cols);
    const ordinal top = tile * group_rows;
    const ordinal row = take_digit(&in_group, min(rows - top, group_rows));
    return (long2)(top + row, in_group);
}
