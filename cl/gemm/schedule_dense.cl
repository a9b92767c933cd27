/* Schedule: every tile of every matrix in the batch, once for each slice of k. */
#pragma once

#include "cl/gemm/schedule.cl"

#define RASTER_GROUP 8

INLINE work find_work(const ptl_cl_gemm *p, const __global int *tables, ordinal tile)
{
    const ordinal in_matrix = take_digit(&tile, p->tiles_m * p->tiles_n);
    const long slice = p->slices > 1 ? take_digit(&tile, p->slices) : 0;
    const long2 corner =
        rasterise(in_matrix, p->tiles_m, p->tiles_n, RASTER_GROUP) * (long2)(TILE_M, TILE_N);
    work w;
    find_batch(p, tile, &w);
    if (MODE != PTL_CL_PAIRS)
        w.origin[A] += corner.x * p->a.outer_stride;
    const long col = GROUPS_COLUMNS ? 0 : corner.y;
    w.origin[B] += col * p->b.outer_stride;
    w.origin[C] += corner.x * p->c.outer_stride + col * p->c.inner_stride + slice * p->slice_stride;
    w.first_row = corner.x;
    w.first_col = corner.y;
    w.rows = left_of(corner.x, p->m, TILE_M);
    w.cols = left_of(corner.y, p->n, TILE_N);
    w.k_begin = slice * p->slice_k;
    w.k_end = min(p->k, w.k_begin + p->slice_k);
    return w;
}

/* An element of a tile lies at its side's origin plus these two. Indices must be within the work;
 * eight that follow a multiple of eight are always one stride apart. */
INLINE long outer_offset(const ptl_cl_gemm *p, const work *w, int side, int index)
{
    if (GROUPS_COLUMNS && side == B)
        return grouped_offset(p, B, w->first_col + index);
    return index * MATRIX(p, side)->outer_stride;
}

INLINE long inner_offset(const ptl_cl_gemm *p, const work *w, int side, long index)
{
    if (GROUPS_COLUMNS && side == C)
        return grouped_offset(p, C, w->first_col + index);
    return index * MATRIX(p, side)->inner_stride;
}
