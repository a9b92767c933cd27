/* Describes each step of a and b to the tile layer's copies. The unit has included chunks.cl or
 * fragments.cl, and defined UNIT_CHUNK. */
#pragma once

#include "cl/gemm/operand.cl"

#define GATHERS(side) (GATHERS_PAIRS && (side) == A)
#define CHUNK(side) (GATHERS(side) ? 1 : UNIT_CHUNK)
#define SIDE_LINES(side) OWN_LINES(TILE_OUTER(side), TILE_K, CHUNK(side))
#define MAX_OWN_LINES (SIDE_LINES(A) > SIDE_LINES(B) ? SIDE_LINES(A) : SIDE_LINES(B))

INLINE tile_shape shape_of(int side)
{
    return (tile_shape){TILE_OUTER(side), TILE_K, K_MAJOR(side), side == B, CHUNK(side)};
}

INLINE tile_shape copy_shape(const ptl_cl_gemm *p, int side)
{
    tile_shape shape = shape_of(side);
    if (COPIES_IN_ANY_ORDER)
        shape.k_major = MATRIX(p, side)->inner_major;
    return shape;
}

/* What stays the same for all steps. */
typedef struct operand {
    const __global element *pieces[MOST_PIECES]; /* at k = 0 */
    int outers;
    long partner; /* pairs: from row j to row i */
} operand;

INLINE operand find_operand(const ptl_cl_gemm *p, const work *w, int side,
                            const __global element *data)
{
    const tile_shape shape = copy_shape(p, side);
    operand x;
    x.outers = IS_PAIRS(side) && !GATHERS(side) ? p->pair_width : outer_count(w, side);
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        const int index = min(piece_corner(shape, piece).x, x.outers - 1);
        if (GATHERS(side)) {
            const int2 pair = find_pair(w->first_row + index, p->pair_width);
            x.pieces[piece] = data + w->origin[side] + pair.y * p->a.outer_stride;
            x.partner = (pair.x - pair.y) * p->a.outer_stride;
        } else {
            x.pieces[piece] = data + w->origin[side] + outer_offset(p, w, side, index);
        }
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
        const int index = min(piece_corner(shape, piece).y, step.depth - 1);
        step.pieces[piece] = x->pieces[piece] + inner_offset(p, w, side, k + index);
    }
    return step;
}
