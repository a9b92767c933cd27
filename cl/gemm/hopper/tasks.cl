/* The schedules as the pipelined GEMM needs them: a matrix's origin and coordinates in it, since
 * TMA clips at the edges by itself.
 *
 * A sparse tile takes a group of neighbouring lines, which then share the dense operand, and steps
 * through the windows in which any of them has a block. The host has made the sparse operand b. */
#pragma once

#include "cl/gemm/epilogue.cl"
#include "cl/gemm/operand.cl"

#define IS_SPARSE(side) (MODE == PTL_CL_SPARSE_A + (side))
#define BOX (BLOCK > 0 && BLOCK < 64 ? BLOCK : 64) /* a block is moved in squares of this side */
#define WINDOW PTL_CL_HOPPER_WINDOW(MODE, BLOCK)
#define WINDOW_CELLS (WINDOW / BOX)
#define GROUP_LINES ((IS_SPARSE(C) ? TILE_M : TILE_N) / (BLOCK > 0 ? BLOCK : 1))
#define ENTRY_INTS (1 + GROUP_LINES * WINDOW_CELLS)

/* What the multiplying warps need to know of a tile. */
typedef struct destination {
    long origin;
#if IS_FUSED
    long bias_origin;
#endif
    const __global int *entries;
    int row, col;
    int entry_count;
    int steps; /* negative once no tile is left */
#if CUTS_TILES
    int cut_tile, piece; /* the first is negative for a whole tile */
#endif
} destination;

typedef struct task {
    destination to;
    long origin[2];
    int k_begin;
} task;

#if MODE == PTL_CL_DENSE
INLINE task find_whole_task(const ptl_cl_gemm *p, const __global int *tables, ordinal tile)
{
    const work w = find_work(p, tables, tile);
    task t;
    t.origin[A] = w.origin[A] - w.first_row * p->a.outer_stride;
    t.origin[B] = w.origin[B] - w.first_col * p->b.outer_stride;
    t.k_begin = (int)w.k_begin;
    t.to.origin = w.origin[C] - w.first_row * p->c.outer_stride - w.first_col * p->c.inner_stride;
#if IS_FUSED
    t.to.bias_origin = find_bias(p, w.batch);
#endif
    t.to.row = (int)w.first_row;
    t.to.col = (int)w.first_col;
    t.to.steps = (int)(w.k_end - w.k_begin + TILE_K - 1) / TILE_K;
    return t;
}
#else
INLINE task find_whole_task(const ptl_cl_gemm *p, const __global int *tables, ordinal tile)
{
    const job j = find_job(p, tables, tile, ENTRY_INTS);
    work w;
    find_batch(p, j.batch, &w);
    task t;
    t.origin[A] = w.origin[A];
    t.origin[B] = w.origin[B];
    t.k_begin = 0;
    t.to.origin = w.origin[C];
    t.to.entries = j.entries;
    t.to.entry_count = j.count;
    t.to.row = IS_SPARSE(C) ? j.line * BLOCK : (int)j.along * TILE_M;
    t.to.col = j.line * BLOCK;
    t.to.steps = IS_SPARSE(C) ? ((int)p->k + TILE_K - 1) / TILE_K : j.count;
    return t;
}
#endif

INLINE task find_task(const ptl_cl_gemm *p, const __global int *tables, ordinal number)
{
#if CUTS_TILES
    const bool is_cut = number >= p->whole_tiles;
    const uint cut_tile = (uint)(number - p->whole_tiles) / p->pieces;
    task t = find_whole_task(p, tables, is_cut ? p->whole_tiles + cut_tile : number);
    t.to.cut_tile = is_cut ? cut_tile : -1;
    t.to.piece = (uint)(number - p->whole_tiles) % p->pieces;
    if (is_cut) {
        const int first = (uint)(t.to.piece * t.to.steps) / p->pieces;
        t.to.steps = (uint)((t.to.piece + 1) * t.to.steps) / p->pieces - first;
        if (IS_SPARSE(B))
            t.to.entries += (long)first * ENTRY_INTS;
        else
            t.k_begin = first * TILE_K;
    }
    return t;
#else
    return find_whole_task(p, tables, number);
#endif
}

/* Where the tile's element (i, j) belongs: the origin of its matrix or block, and its (row, column)
 * there. False if it has no place. */
INLINE bool locate(const ptl_cl_gemm *p, const destination *to, uint i, uint j, long *origin,
                   int2 *at)
{
#if IS_SPARSE(C)
    const int cell = j / WINDOW * ENTRY_INTS + 1 + i / BLOCK * WINDOW_CELLS + j % WINDOW / BOX;
    const int index = j / WINDOW < to->entry_count ? to->entries[cell] : -1;
    *origin = to->origin + index * p->c.block_stride;
    *at = (int2)(i % BLOCK, j % BLOCK);
    return index >= 0;
#else
    *origin = to->origin;
    *at = (int2)(to->row + i, to->col + j);
    return at->x < (int)p->m && at->y < (int)p->n;
#endif
}
