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

/* The least tiles are for products so small that a work-group's start and end are most of its time.
 * Whatever speeds up the rest would lengthen those. */
#define IS_LARGE_TILE (TILE_M * TILE_N > 32 * 32)

/* Whether terms are evenly spaced, and not in blocks. */
#define HAS_EVEN_TERMS (MODE != PTL_CL_SPARSE_A && MODE != PTL_CL_SPARSE_B)
#ifdef COPY_WIDTH
#define WHOLE_VECTOR COPY_WIDTH
#else
#define WHOLE_VECTOR 4
#endif

INLINE int first_term_of(tile_shape shape, int piece)
{
    return IS_LARGE_TILE && HAS_EVEN_TERMS ? piece_corner(shape, piece).y : 0;
}

/* What stays the same for all steps. */
typedef struct operand {
    const __global element *pieces[MOST_PIECES]; /* at first_term_of() */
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
        x.pieces[piece] = data + w->origin[side] + outer_offset(p, w, side, index) +
                          first_term_of(shape, piece) * MATRIX(p, side)->inner_stride;
    }
    return x;
}

/* The step that starts at term k. */
INLINE global_tile find_step(const ptl_cl_gemm *p, const work *w, int side, const operand *x,
                             long k)
{
    const tile_shape shape = copy_shape(p, side);
    global_tile step;
    step.is_whole = false;
    step.outer_stride = MATRIX(p, side)->outer_stride;
    step.k_stride = MATRIX(p, side)->inner_stride;
    step.outers = x->outers;
    step.depth = left_of(k, w->k_end, TILE_K);
    step.vector_width = MATRIX(p, side)->vector_width;
    UNROLL
    for (int piece = 0; piece < count_pieces(shape); piece++) {
        /* The clamp also keeps the compiler from giving each address a register to count in. */
        const int index = min(piece_corner(shape, piece).y, last_start(step.depth, shape.k_major));
        step.pieces[piece] =
            x->pieces[piece] + inner_offset(p, w, side, k + index - first_term_of(shape, piece));
    }
    return step;
}

/* Whether the tile lies clear of the matrix's edges, and loads in vectors. */
INLINE bool has_whole_steps(const ptl_cl_gemm *p, const work *w)
{
    bool is_whole = true;
    UNROLL
    for (int side = A; side <= B; side++)
        is_whole &= outer_count(w, side) == TILE_OUTER(side) &&
                    MATRIX(p, side)->vector_width >= WHOLE_VECTOR;
    return is_whole;
}

INLINE global_tile find_whole_step(const ptl_cl_gemm *p, int side, const operand *x, long k)
{
    global_tile step = {.outer_stride = MATRIX(p, side)->outer_stride,
                        .k_stride = MATRIX(p, side)->inner_stride,
                        .vector_width = WHOLE_VECTOR,
                        .is_whole = true};
    UNROLL
    for (int piece = 0; piece < count_pieces(shape_of(side)); piece++)
        step.pieces[piece] = x->pieces[piece] + k * step.k_stride;
    return step;
}
