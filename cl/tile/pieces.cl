/* The pieces in which a work-group copies a tile from global memory. All ITEMS work-items copy it
 * together. Each takes a few small pieces, and is told where in global memory those start. A tile
 * may therefore be made of blocks that lie anywhere, as long as eight indices that follow a
 * multiple of eight are evenly spaced. */
#pragma once

#include "cl/tile/tiles.cl"

#define MOST_PIECES 4

typedef struct global_tile {
    const __global element *pieces[MOST_PIECES]; /* another's address for one that doesn't exist */
    long outer_stride, k_stride;
    int outers, depth; /* how much of the tile exists; the rest arrives as zeros */
    int vector_width;  /* elements that one aligned access can move; with mma, a constant */
    bool is_whole;     /* a constant: all of it exists, so that no edge is tested */
} global_tile;

/* From chunks.cl or patches.cl: whether the work-item has any pieces, how many, and the (outer, k)
 * at which each starts. */
INLINE bool has_pieces(tile_shape shape);
INLINE int count_pieces(tile_shape shape);
INLINE int2 piece_corner(tile_shape shape, int piece);

/* A "line" runs along the axis that is contiguous in memory. */
INLINE long line_stride(tile_shape shape, const global_tile *from)
{
    return shape.k_major ? from->outer_stride : from->k_stride;
}

INLINE long element_stride(tile_shape shape, const global_tile *from)
{
    return shape.k_major ? from->k_stride : from->outer_stride;
}

/* The lines, and the elements of each, that exist from a piece's corner on. May be negative. */
INLINE int2 left_from(tile_shape shape, const global_tile *from, int piece)
{
    if (from->is_whole)
        return (int2)SHRT_MAX;
    const int2 left = (int2)(from->outers, from->depth) - piece_corner(shape, piece);
    return shape.k_major ? left : left.yx;
}
