/* Describes each step of a and b to the tile layer's copies. The unit has included chunks.cl or
 * fragments.cl, and defined UNIT_CHUNK. */
#pragma once

#include "cl/gemm/operand.cl"

#ifndef PIECE_ALIGNMENT
#define PIECE_ALIGNMENT 1
#endif

#define SIDE_LINES(side) OWN_LINES(TILE_OUTER(side), TILE_K, UNIT_CHUNK)
#define MAX_OWN_LINES (SIDE_LINES(A) > SIDE_LINES(B) ? SIDE_LINES(A) : SIDE_LINES(B))

INLINE tile_shape shape_of(int side)
{
    return (tile_shape){TILE_OUTER(side), TILE_K, K_MAJOR(side), side == B, UNIT_CHUNK};
}

INLINE tile_shape copy_shape(const ptl_cl_gemm *p, int side)
{
    tile_shape shape = shape_of(side);
    if (COPIES_IN_ANY_ORDER)
        shape.k_major = MATRIX(p, side)->inner_major;
    return shape;
}

/* A piece that doesn't exist takes the address of the last that does. */
INLINE int last_start(int count, bool is_along_line)
{
    return (count - 1) & (is_along_line ? -PIECE_ALIGNMENT : -1);
}

/* What stays the same for all steps. */
typedef struct operand {
    const __global element *pieces[MOST_PIECES]; /* at k = 0 */
    int outers;
} operand;

INLINE operand find_operand(const ptl_cl_gemm *p, const work *w, int side,
                            const __global element *data)
{
    const tile_shape shape = copy_shape(p, side);
    operand x;
    x.outers = outer_count(w, side);
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        const int index = min(piece_corner(shape, piece).x, last_start(x.outers, !shape.k_major));
        x.pieces[piece] = data + w->origin[side] + outer_offset(p, w, side, index);
    }
    return x;
}

/* The step that starts at term k. */
INLINE global_tile find_step(const ptl_cl_gemm *p, const work *w, int side, const operand *x,
                             long k)
{
    const tile_shape shape = copy_shape(p, side);
    global_tile step;
    step.outer_stride = MATRIX(p, side)->outer_stride;
    step.k_stride = MATRIX(p, side)->inner_stride;
    step.outers = x->outers;
    step.depth = left_of(k, w->k_end, TILE_K);
    step.vector_width = MATRIX(p, side)->vector_width;
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        /* The clamp also keeps the compiler from giving each address a register to count in. */
        const int index = min(piece_corner(shape, piece).y, last_start(step.depth, shape.k_major));
        step.pieces[piece] = x->pieces[piece] + inner_offset(p, w, side, k + index);
    }
    return step;
}
