/* How a work-group shares out the loading of one step of an operand.
 *
 * A "line" runs along the axis that is contiguous in memory. Neighbouring work-items take
 * neighbouring chunks of a line, and each takes the same chunk of several consecutive lines:
 *
 *              chunk 0   chunk 1   chunk 2
 *     line 0 | item 0  | item 1  | item 2  |
 *     line 1 | item 0  | item 1  | item 2  |
 *     line 2 | item 3  | item 4  | item 5  |
 *
 * So a work-item asks the schedule once for up to eight lines. */
#pragma once

#include "cl/gemm/operand.cl"

#define GATHERS(side) (GATHERS_PAIRS && (side) == A)
#define CHUNK(side) (GATHERS(side) ? 1 : UNIT_CHUNK)
#define LINE_LENGTH(side) (K_MAJOR(side) ? TILE_K : TILE_OUTER(side))
#define LINES(side) (K_MAJOR(side) ? TILE_OUTER(side) : TILE_K)
#define LINE_CHUNKS(side) (LINE_LENGTH(side) / CHUNK(side))
#define OWN_LINES(side) ((LINES(side) * LINE_CHUNKS(side) + ITEMS - 1) / ITEMS)
#define MAX_OWN_LINES (OWN_LINES(A) > OWN_LINES(B) ? OWN_LINES(A) : OWN_LINES(B))
#define MAX_OCTETS ((MAX_OWN_LINES + 7) / 8)

/* A work-item's share of one side, for all steps. */
typedef struct share {
    const __global element *octets[MAX_OCTETS]; /* each eight lines' start at k offset 0 */
    int outer_left;                             /* from its first element to the tile's edge */
    long partner;                               /* pairs: from row j to row i */
} share;

/* The same, for one step. */
typedef struct chunks {
    const __global element *octets[MAX_OCTETS];
    long k; /* where the step starts */
    int length;
    long line_stride, element_stride;
    int lines, elements; /* how many exist; either may be negative, or more than are its own */
} chunks;

INLINE int own_chunk(int side)
{
    return (uint)get_local_id(0) % LINE_CHUNKS(side);
}

INLINE int first_own_line(int side)
{
    return (uint)get_local_id(0) / LINE_CHUNKS(side) * OWN_LINES(side);
}

/* A thin operand has fewer chunks than the group has work-items. */
INLINE bool has_share(int side)
{
    return LINES(side) * LINE_CHUNKS(side) >= ITEMS || first_own_line(side) < LINES(side);
}

INLINE share find_share(const ptl_cl_gemm *p, const work *w, int side, const __global element *data)
{
    const int outer = K_MAJOR(side) ? first_own_line(side) : own_chunk(side) * CHUNK(side);
    const int last = (IS_PAIRS(side) && !GATHERS(side) ? p->pair_width : outer_count(w, side)) - 1;
    share s;
    s.outer_left = last + 1 - outer;
    UNROLL
    for (int octet = 0; octet < MAX_OCTETS; octet++) {
        const int index = min(K_MAJOR(side) ? outer + 8 * octet : outer, last);
        if (GATHERS(side)) {
            const int2 pair = find_pair(w->first_row + index, p->pair_width);
            s.octets[octet] = data + w->origin[side] + pair.y * p->a.outer_stride;
            s.partner = (pair.x - pair.y) * p->a.outer_stride;
        } else {
            s.octets[octet] = data + w->origin[side] + outer_offset(p, w, side, index);
        }
    }
    return s;
}

INLINE chunks find_chunks(const ptl_cl_gemm *p, const work *w, int side, const share *s, long k)
{
    const ptl_cl_matrix *x = MATRIX(p, side);
    const int step_length = left_of(k, w->k_end, TILE_K);
    const int inner = K_MAJOR(side) ? own_chunk(side) * CHUNK(side) : first_own_line(side);
    chunks c;
    c.k = k;
    c.length = step_length;
    UNROLL
    for (int octet = 0; octet < MAX_OCTETS; octet++) {
        /* The clamp also keeps the compiler from giving each address a register to count in. */
        const int index = min(K_MAJOR(side) ? inner : inner + 8 * octet, step_length - 1);
        c.octets[octet] = s->octets[octet] + inner_offset(p, w, side, k + index);
    }
    c.line_stride = K_MAJOR(side) ? x->outer_stride : x->inner_stride;
    c.element_stride = K_MAJOR(side) ? x->inner_stride : x->outer_stride;
    c.lines = K_MAJOR(side) ? s->outer_left : step_length - inner;
    c.elements = K_MAJOR(side) ? step_length - inner : s->outer_left;
    return c;
}

/* To be called for each line in turn. Stepping needs no registers for multiples of the stride. */
INLINE const __global element *step_to(chunks *c, int line)
{
    if (line % 8 > 0)
        c->octets[line / 8] += c->line_stride;
    return c->octets[line / 8];
}

INLINE bool is_whole(int side, const chunks *c)
{
    return c->lines >= OWN_LINES(side) && c->elements >= CHUNK(side);
}

/* Loads chunks of one or four elements into registers, with zeros for what doesn't exist. Four
 * 16-bit elements stay packed, since unpacking them here would wait for the load. */
INLINE void load_chunks(const ptl_cl_gemm *p, int side, chunks *c, uint4 *lines)
{
    if (CHUNK(side) == 1) {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++) {
            const __global element *from = step_to(c, line);
            lines[line].x = line < c->lines ? *from : 0;
        }
    } else if (is_whole(side, c) && MATRIX(p, side)->vector_width >= 4) {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++) {
            const __global element *from = step_to(c, line);
            lines[line] = DTYPE == PTL_CL_F32 ? *(const __global uint4 *)from
                                              : as_uint2(*(const __global ulong *)from).xyxy;
        }
    } else {
        UNROLL
        for (int line = 0; line < OWN_LINES(side); line++) {
            const uint4 bits = load_strided(DTYPE, step_to(c, line), 0, c->element_stride,
                                            line < c->lines ? c->elements : 0);
            lines[line] = DTYPE == PTL_CL_F32 ? bits : as_uint2(convert_ushort4(bits)).xyxy;
        }
    }
}

/* The values of a chunk of four that load_chunks() has loaded. */
INLINE float4 chunk_values(uint4 loaded)
{
    return to_floats(DTYPE, DTYPE == PTL_CL_F32 ? loaded : convert_uint4(as_ushort4(loaded.xy)));
}
