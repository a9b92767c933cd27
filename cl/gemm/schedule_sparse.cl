/* Schedule: a layout's jobs, each some stored blocks of one block row (or block column, if b is
 * sparse). Laying them end to end lets any tile serve any block size, and absent blocks never
 * enter a sum. */
#pragma once

#include "cl/gemm/jobs.cl"

INLINE work find_work(const ptl_cl_gemm *p, const __global int *tables, ordinal tile)
{
    const job j = find_job(p, tables, tile, 2);
    const int in_block = j.across * (SPARSE_SIDE == B ? TILE_N : TILE_M);
    const long along_start = j.along * (SPARSE_SIDE == B ? TILE_M : TILE_N);
    const long line_start = ((long)j.line << p->block_shift) + in_block;
    const long stored = (long)j.count << p->block_shift;
    const int line_left = (1 << p->block_shift) - in_block;

    work w;
    find_batch(p, j.batch, &w);
    w.blocks = (const __global int2 *)j.entries;
    w.k_begin = 0;
    w.k_end = SPARSE_SIDE == C ? p->k : stored;
    const long row = SPARSE_SIDE == B ? along_start : line_start;
    const long col = SPARSE_SIDE == A ? along_start : SPARSE_SIDE == B ? line_start : 0;
    w.origin[A] += (SPARSE_SIDE == A ? in_block : row) * p->a.outer_stride;
    w.origin[B] += (SPARSE_SIDE == B ? in_block : col) * p->b.outer_stride;
    w.origin[C] +=
        (SPARSE_SIDE == C ? in_block : row) * p->c.outer_stride + col * p->c.inner_stride;
    w.first_col = along_start;
    w.rows = SPARSE_SIDE == B ? left_of(row, p->m, TILE_M) : min(line_left, TILE_M);
    w.cols = SPARSE_SIDE == B ? min(line_left, TILE_N)
                              : left_of(along_start, SPARSE_SIDE == A ? p->n : stored, TILE_N);
    return w;
}

/* Where index `index` of the job's joined blocks lies, in the sparse tensor or a dense one. */
INLINE long joined_offset(const ptl_cl_gemm *p, const work *w, int side, long index, long stride)
{
    const int2 block = w->blocks[index >> p->block_shift];
    const int within = (int)index & ((1 << p->block_shift) - 1);
    if (side == SPARSE_SIDE)
        return block.y * MATRIX(p, side)->block_stride + within * stride;
    return (((long)block.x << p->block_shift) + within) * stride;
}

INLINE long outer_offset(const ptl_cl_gemm *p, const work *w, int side, int index)
{
    const long stride = MATRIX(p, side)->outer_stride;
    return SPARSE_SIDE == C && side == B ? joined_offset(p, w, side, w->first_col + index, stride)
                                         : index * stride;
}

INLINE long inner_offset(const ptl_cl_gemm *p, const work *w, int side, long index)
{
    const long stride = MATRIX(p, side)->inner_stride;
    if (SPARSE_SIDE == C)
        return side == C ? joined_offset(p, w, side, w->first_col + index, stride) : index * stride;
    return side == C ? index * stride : joined_offset(p, w, side, index, stride);
}
