/* Tiles of an operand in local memory. A tile is `outers` lines of `depth` terms,
 * where an outer index is a row of a or a column of b. */
#pragma once

#include "cl/tile/arguments.h"
#include "cl/tile/elements.cl"

#if DTYPE == PTL_CL_F32
typedef uint element;
#else
typedef ushort element;
#endif

/* The type that the matrix unit takes. */
#ifdef SPLITS_INTO_PARTS
#define FRAGMENT_DTYPE PTL_CL_BF16
#else
#define FRAGMENT_DTYPE DTYPE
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

/* The chunks along the axis that memory runs along. */
INLINE uint line_chunks(tile_shape shape)
{
    return (shape.k_major ? shape.depth : shape.outers) / shape.chunk;
}

typedef struct shared_tile {
    __local uchar *data; /* aligned to 128 bytes */
    tile_shape shape;
    /* 0. If it is one that the compiler can't foresee, a lane's addresses in the tile are found
     * again each time, and don't each hold a register through a loop. */
    uint veil;
} shared_tile;
