/* Shares out the copying of a tile in chunks of shape.chunk elements. Neighbouring work-items take
 * neighbouring chunks of a line, and each takes the same chunk of several consecutive lines:
 *
 *              chunk 0   chunk 1   chunk 2
 *     line 0 | item 0  | item 1  | item 2  |
 *     line 1 | item 0  | item 1  | item 2  |
 *     line 2 | item 3  | item 4  | item 5  |
 *
 * A piece is up to eight of those lines. */
#pragma once

#include "cl/tile/pieces.cl"

#define COPIES_IN_ANY_ORDER false
#define OWN_LINES(outers, depth, chunk) (((outers) * (depth) / (chunk) + ITEMS - 1) / ITEMS)

INLINE int own_lines(tile_shape shape)
{
    return OWN_LINES(shape.outers, shape.depth, shape.chunk);
}

INLINE int own_chunk(tile_shape shape)
{
    return (uint)get_local_id(0) % line_chunks(shape);
}

INLINE int first_own_line(tile_shape shape)
{
    return (uint)get_local_id(0) / line_chunks(shape) * own_lines(shape);
}

/* A thin tile has fewer chunks than the group has work-items. */
INLINE bool has_pieces(tile_shape shape)
{
    const int lines = shape.k_major ? shape.outers : shape.depth;
    return lines * line_chunks(shape) >= ITEMS || first_own_line(shape) < lines;
}

INLINE int count_pieces(tile_shape shape)
{
    return (own_lines(shape) + 7) / 8;
}

INLINE int2 piece_corner(tile_shape shape, int piece)
{
    const int line = first_own_line(shape) + 8 * piece, along = own_chunk(shape) * shape.chunk;
    return shape.k_major ? (int2)(line, along) : (int2)(along, line);
}

/* To be called for each line in turn. Stepping needs no registers for multiples of the stride. */
INLINE const __global element *step_to(tile_shape shape, global_tile *from, int line)
{
    if (line % 8 > 0)
        from->pieces[line / 8] += line_stride(shape, from);
    return from->pieces[line / 8];
}

INLINE bool is_whole(tile_shape shape, int2 left)
{
    /* One comparison, since two make fma's largest tile spill. */
    return min(left.x - own_lines(shape), left.y - shape.chunk) >= 0;
}

/* Loads chunks of one or four elements into registers, with zeros for what doesn't exist. Four
 * 16-bit elements stay packed, since unpacking them here would wait for the load. */
INLINE void load_chunks(tile_shape shape, global_tile *from, uint4 *lines)
{
    const int2 left = left_from(shape, from, 0);
    if (shape.chunk == 1) {
        UNROLL
        for (int line = 0; line < own_lines(shape); line++) {
            const __global element *at = step_to(shape, from, line);
            lines[line].x = line < left.x ? *at : 0;
        }
    } else if (is_whole(shape, left) && from->vector_width >= 4) {
        UNROLL
        for (int line = 0; line < own_lines(shape); line++) {
            const __global element *at = step_to(shape, from, line);
            lines[line] = DTYPE == PTL_CL_F32 ? *(const __global uint4 *)at
                                              : as_uint2(*(const __global ulong *)at).xyxy;
        }
    } else {
        UNROLL
        for (int line = 0; line < own_lines(shape); line++) {
            const uint4 bits =
                load_strided(DTYPE, step_to(shape, from, line), 0, element_stride(shape, from),
                             line < left.x ? left.y : 0);
            lines[line] = DTYPE == PTL_CL_F32 ? bits : as_uint2(convert_ushort4(bits)).xyxy;
        }
    }
}

/* The values of a chunk of four that load_chunks() has loaded. */
INLINE float4 chunk_values(uint4 loaded)
{
    return to_floats(DTYPE, DTYPE == PTL_CL_F32 ? loaded : convert_uint4(as_ushort4(loaded.xy)));
}
