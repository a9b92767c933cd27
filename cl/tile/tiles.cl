/* Tiles of an operand, in global and in local memory. A tile is `outers` lines of `depth` terms,
 * where an outer index is a row of a or a column of b.
 *
 * All ITEMS work-items of a group copy a tile together. Each takes a few small pieces, and is told
 * where in global memory those start. A tile may therefore be made of blocks or pages that lie
 * anywhere, as long as eight indices that follow a multiple of eight are evenly spaced. */
#pragma once

#include "cl/tile/arguments.h"
#include "cl/tile/elements.cl"

#if DTYPE == PTL_CL_F32
typedef uint element;
#else
typedef ushort element;
#endif

INLINE float to_float(uint bits)
{
    return to_floats(DTYPE, (uint4)bits).x;
}

/* Every field is a constant once the functions are inlined. Only with COPIES_IN_ANY_ORDER may
 * k_major be a variable, and then only the copy needs to know it. */
typedef struct tile_shape {
    int outers, depth;
    bool k_major; /* global memory runs along the terms */
    bool is_b;
    int chunk; /* for chunks.cl */
} tile_shape;

typedef struct shared_tile {
    __local uchar *data; /* aligned to 128 bytes */
    tile_shape shape;
    /* 0. If it is one that the compiler can't foresee, a lane's addresses in the tile are found
     * again each time, and don't each hold a register through a loop. */
    uint veil;
} shared_tile;

#define MOST_PIECES 4

typedef struct global_tile {
    const __global element *pieces[MOST_PIECES]; /* another's address for one that doesn't exist */
    long outer_stride, k_stride;
    int outers, depth; /* how much of the tile exists; the rest arrives as zeros */
    int vector_width;  /* elements that one aligned access can move; with mma, a constant */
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
    const int2 left = (int2)(from->outers, from->depth) - piece_corner(shape, piece);
    return shape.k_major ? left : left.yx;
}
