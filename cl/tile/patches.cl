/* How a work-group moves one step of 16-bit operands to local memory, whichever way they lie.
 *
 * A work-item takes a patch of 4 x 4 elements of each side, as four lines along the axis that is
 * contiguous in memory, and its neighbours continue those lines. A patch has the same shape in
 * either order, so the order is an argument, and one kernel serves all four pairs of orders. */
#pragma once

#include "cl/gemm/operand.cl"

#define LANE ((uint)get_local_id(0) % LANES)
#define PATCHES(side) (TILE_OUTER(side) / 4 * (TILE_K / 4))
#if PATCHES(A) > ITEMS || PATCHES(B) > ITEMS
#error "the tile has more patches than work-items"
#endif

/* A work-item's share of one side, for all steps. */
typedef struct share {
    const __global element *start; /* at k offset 0 */
    int k;                         /* within a step */
    int outer_left;                /* from its first element to the tile's edge */
} share;

/* The same, for one step. */
typedef struct chunks {
    const __global element *start;
    int k_left;
} chunks;

/* Where patches are few, one half of the group takes a's, and the other b's. */
INLINE uint own_patch(int side)
{
    return ((uint)get_local_id(0) + side * PATCHES(A)) % ITEMS;
}

INLINE bool has_share(int side)
{
    return own_patch(side) < PATCHES(side);
}

/* The (outer, k) at which the work-item's patch starts. */
INLINE uint2 own_corner(const ptl_cl_gemm *p, int side)
{
    const uint patch = own_patch(side), quads = TILE_K / 4, across = TILE_OUTER(side) / 4;
    return 4 * (MATRIX(p, side)->inner_major ? (uint2)(patch / quads, patch % quads)
                                             : (uint2)(patch % across, patch / across));
}

INLINE share find_share(const ptl_cl_gemm *p, const work *w, int side, const __global element *data)
{
    const int2 corner = as_int2(own_corner(p, side));
    const int count = outer_count(w, side);
    return (share){data + w->origin[side] + outer_offset(p, w, side, min(corner.x, count - 1)),
                   corner.y, count - corner.x};
}

INLINE chunks find_chunks(const ptl_cl_gemm *p, const work *w, int side, const share *s, long k)
{
    const int length = left_of(k, w->k_end, TILE_K);
    return (chunks){s->start + inner_offset(p, w, side, k + min(s->k, length - 1)), length - s->k};
}

/* The four lines, with zeros for what doesn't exist. */
INLINE uint8 load_patch(const ptl_cl_matrix *x, const share *s, const chunks *c)
{
    const long line_stride = PTL_CL_LINE_STRIDE(x);
    const __global element *from = c->start;
    if (min(s->outer_left, c->k_left) >= 4 && x->vector_width >= 4)
        return (uint8)(*(const __global uint2 *)from, *(const __global uint2 *)(from + line_stride),
                       *(const __global uint2 *)(from + 2 * line_stride),
                       *(const __global uint2 *)(from + 3 * line_stride));

    const long stride = x->inner_major ? x->inner_stride : x->outer_stride;
    const int lines = x->inner_major ? s->outer_left : c->k_left;
    const int elements = x->inner_major ? c->k_left : s->outer_left;
    uint8 patch = 0;
    /* Last line first, each pushing the others along. Unrolled, the addresses would spill. */
    NO_UNROLL
    for (int line = min(lines, 4) - 1; line >= 0; line--) {
        const uint4 bits = load_strided(DTYPE, from, line * line_stride, stride, elements);
        patch = (uint8)(bits.even | bits.odd << 16, patch.lo, patch.s45);
    }
    return patch;
}

/* In local memory a patch takes 32 bytes, and those of one quad of k make a row. The padding of a
 * row, and the swapped halves of some patches, spread eight neighbours' 16-byte stores over all
 * of 32 banks, whether they follow each other along a row or down the rows. */
#define ROW_BYTES(side) (TILE_OUTER(side) * 8 + 32)

/* Byte `byte` of the patch that holds (outer, k). */
INLINE uint patch_place(int side, uint outer, uint k, uint byte)
{
    const uint swap = (outer / 4 ^ outer / 16 ^ k / 16) % 2;
    return (side == A ? 0 : TILE_K / 4 * ROW_BYTES(A)) + k / 4 * ROW_BYTES(side) + outer / 4 * 32 +
           (byte ^ 16 * swap);
}

/* Four elements along k, of a side whose patches keep those together. */
INLINE uint2 read_quad(const __local uchar *stage, int side, uint outer, uint k)
{
    return *(const __local uint2 *)(stage + patch_place(side, outer, k, outer % 4 * 8));
}

INLINE uint8 read_sixteen(const __local uchar *stage, int side, uint outer, uint k)
{
    return (uint8)(read_quad(stage, side, outer, k), read_quad(stage, side, outer, k + 4),
                   read_quad(stage, side, outer, k + 8), read_quad(stage, side, outer, k + 12));
}
