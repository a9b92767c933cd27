/* NVIDIA's tile copy. Chunks of eight 16-bit elements go straight to local memory, as they lie but
 * swizzled, and ldmatrix transposes them later where needed. */
#pragma once

#include "cl/tile/chunks.cl"
#include "cl/tile/nvidia.cl"

#define COPIES_ASYNCHRONOUSLY 1
/* PTX wants an aligned address even for a copy of no bytes. */
#define PIECE_ALIGNMENT 8

typedef int tile_copy; /* it needs no registers */

/* Copies `count` elements, 0 to 8, and fills the chunk up with zeros. */
INLINE void copy_chunk(shared_address to, const __global element *from, int width, long stride,
                       int count)
{
    if (width == 1) {
        const uint8 halves = (uint8)(load_strided(DTYPE, from, 0, stride, count),
                                     load_strided(DTYPE, from, 4 * stride, stride, count - 4));
        store_chunk(to, halves.even | halves.odd << 16);
        return;
    }
    UNROLL
    for (int i = 0; i < 8; i += width)
        copy_async(to + 2 * i, from + i, 2 * width,
                   2 * (width == 8 ? count : clamp(count - i, 0, width)));
}

INLINE void start_copy(tile_copy *copy, shared_tile to, global_tile *from)
{
    const tile_shape shape = to.shape;
    const uint first = chunk_place(shape, first_own_line(shape), own_chunk(shape));
    const int2 left = left_from(shape, from, 0);
    const int count = clamp(left.y, 0, 8);
    /* For a few lines, the branch would cost more than it saves. */
    if (own_lines(shape) > 4 && from->vector_width > 1 && is_whole(shape, left)) {
        UNROLL
        for (int line = 0; line < own_lines(shape); line++)
            copy_chunk(SHARED(to.data) + (first ^ chunk_place(shape, line, 0)),
                       step_to(shape, from, line), from->vector_width, 1, 8);
    } else {
        UNROLL
        for (int line = 0; line < own_lines(shape); line++)
            copy_chunk(SHARED(to.data) + (first ^ chunk_place(shape, line, 0)),
                       step_to(shape, from, line), from->vector_width, element_stride(shape, from),
                       line < left.x ? count : 0);
    }
}

INLINE void finish_copy(const tile_copy *copy, shared_tile to)
{
}
