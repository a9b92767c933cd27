/* Shares out the copying of a tile in patches of 4 x 4 elements. A patch is read as four lines, and
 * the next work-item's patch continues those lines. A patch has the same shape in either order, so
 * the order can be an argument, and one kernel serves all orders. */
#pragma once

#include "cl/tile/pieces.cl"

#define COPIES_IN_ANY_ORDER true

INLINE int count_patches(tile_shape shape)
{
    return shape.outers / 4 * (shape.depth / 4);
}

/* Where patches are few, one half of the group takes a's, and the other half b's. */
INLINE uint own_patch(tile_shape shape, int piece)
{
    const bool takes_turns = shape.is_b && count_patches(shape) < ITEMS;
    return ((uint)get_local_id(0) + (takes_turns ? ITEMS / 2 : 0)) % ITEMS + piece * ITEMS;
}

INLINE bool has_pieces(tile_shape shape)
{
    return own_patch(shape, 0) < count_patches(shape);
}

/* The count of patches is a multiple of ITEMS, or less than it. */
INLINE int count_pieces(tile_shape shape)
{
    return (count_patches(shape) + ITEMS - 1) / ITEMS;
}

INLINE int2 piece_corner(tile_shape shape, int piece)
{
    const uint patch = own_patch(shape, piece), down = shape.depth / 4, across = shape.outers / 4;
    return 4 * as_int2(shape.k_major ? (uint2)(patch / down, patch % down)
                                     : (uint2)(patch % across, patch / across));
}

/* Where a patch lies. `left` is the lines, and the elements of each, that exist from there on. */
typedef struct global_patch {
    const __global element *at;
    long line_stride, element_stride;
    int2 left;
    int vector_width;
} global_patch;

INLINE global_patch patch_of(tile_shape shape, const global_tile *from, int piece)
{
    return (global_patch){from->pieces[piece], line_stride(shape, from),
                          element_stride(shape, from), left_from(shape, from, piece),
                          from->vector_width};
}

/* The four lines of 16-bit elements, with zeros for what doesn't exist. */
INLINE uint8 load_patch(global_patch from)
{
    const long stride = from.line_stride;
    const __global element *at = from.at;
    if (min(from.left.x, from.left.y) >= 4 && from.vector_width >= 4)
        return (uint8)(*(const __global uint2 *)at, *(const __global uint2 *)(at + stride),
                       *(const __global uint2 *)(at + 2 * stride),
                       *(const __global uint2 *)(at + 3 * stride));
    uint8 patch = 0;
    /* The last line comes first, and each pushes the others along. Unrolled, the loop would spill.
     */
    NO_UNROLL
    for (int line = min(from.left.x, 4) - 1; line >= 0; line--) {
        const uint4 bits = load_strided(DTYPE, at, line * stride, from.element_stride, from.left.y);
        patch = (uint8)(bits.even | bits.odd << 16, patch.lo, patch.s45);
    }
    return patch;
}

/* The same for any type. patch_values() converts the bits later, since that waits for the loads. */
INLINE uint16 load_patch_bits(global_patch from)
{
#if DTYPE == PTL_CL_F32
    const long stride = from.line_stride;
    const __global element *at = from.at;
    if (min(from.left.x, from.left.y) >= 4 && from.vector_width >= 4)
        return (uint16)(load_quad(DTYPE, at, 0), load_quad(DTYPE, at, stride),
                        load_quad(DTYPE, at, 2 * stride), load_quad(DTYPE, at, 3 * stride));
    uint16 patch = 0;
    NO_UNROLL
    for (int line = min(from.left.x, 4) - 1; line >= 0; line--)
        patch = (uint16)(load_strided(DTYPE, at, line * stride, from.element_stride, from.left.y),
                         patch.lo, patch.s89ab);
    return patch;
#else
    return (uint16)(load_patch(from), (uint8)0);
#endif
}

INLINE uint8 transposed(uint8 patch)
{
    const uint4 first = patch.s0415, second = patch.s2637;
    const uint4 even = (first & 0xffff) | second << 16, odd = first >> 16 | (second & 0xffff0000);
    return (uint8)(even.lo, odd.lo, even.hi, odd.hi);
}

INLINE float16 patch_values(uint16 loaded)
{
    const uint16 bits = DTYPE == PTL_CL_F32 ? loaded : convert_uint16(as_ushort16(loaded.lo));
    return (float16)(to_floats(DTYPE, bits.s0123), to_floats(DTYPE, bits.s4567),
                     to_floats(DTYPE, bits.s89ab), to_floats(DTYPE, bits.scdef));
}
