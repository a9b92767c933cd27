/* f32 values on a 16-bit matrix unit: each is a sum of parts, and the parts are multiplied.
 *
 * Three bf16 parts hold all 24 bits of a value, and have its range. Of the nine products of two
 * values' parts, the three least are together below 2^-21 of the whole, and are left out. Two f16
 * parts hold 22 bits and take only three products, but the values must be scaled to f16's range.
 *
 * A part of two values is one word. A kernel that has NVIDIA's PTX includes that first. */
#pragma once

#include "cl/tile/elements.cl"

/* Cuts the leading eight bits off two values. */
INLINE uint take_bf16(float2 *rest)
{
    const uint2 bits = as_uint2(*rest);
    *rest -= as_float2(bits & 0xffff0000);
    return as_uint(as_ushort4(bits).odd);
}

/* Inf goes in the last part, which meets only the other value's first, and its sign in the first.
 */
INLINE void split_in_bf16(float2 values, uint *parts)
{
    const int2 is_inf = fabs(values) == INFINITY;
    float2 rest = is_inf ? as_float2(as_uint2(values) & 0xbf800000) : values;
    parts[0] = take_bf16(&rest);
    parts[1] = take_bf16(&rest);
    rest = is_inf ? values : rest;
    parts[2] = take_bf16(&rest);
}

/* Rounds two values, and leaves what that misses. */
INLINE uint take_f16(float2 *rest)
{
#ifdef INCLUDED_cl_tile_ptx
    const uint word = pack_pair(PTL_CL_F16, rest->x, rest->y);
    *rest -= unpack_pair(PTL_CL_F16, word);
#else
    ushort2 halves;
    vstore_half2_rte(*rest, 0, (__private half *)&halves);
    *rest -= vload_half2(0, (const __private half *)&halves);
    const uint word = as_uint(halves);
#endif
    return word;
}

INLINE void split_in_f16(float2 values, uint *parts)
{
    parts[0] = take_f16(&values);
    parts[1] = take_f16(&values);
}

/* The parts of a and of b in each product. Small products come early, while the sum that they are
 * rounded to is small too, and neighbours share a part. */
#define PART_PRODUCTS 6
INLINE int2 parts_of_product(int product)
{
    return (int2)(0x021100 >> 4 * product & 3, 0x000112 >> 4 * product & 3);
}

/* The next of `parts` bf16 parts. Three hold all the bits however they are cut, and one is for a
 * value that is bf16 already. Two are rounded, which keeps 17 bits. Inf becomes NaN. */
#ifdef SPLITS_INTO_PARTS
INLINE uint take_part(float2 *rest, int parts)
{
    if (parts != 2)
        return take_bf16(rest);
    const uint word = pack_pair(PTL_CL_BF16, rest->x, rest->y);
    *rest -= as_float2((uint2)(word << 16, word & 0xffff0000));
    return word;
}
#endif
