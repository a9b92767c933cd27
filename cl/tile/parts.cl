/* f32 values on a 16-bit matrix unit. Three bf16 parts hold all 24 bits of a value, and have its
 * range, so nothing is scaled. Of the nine products of two values' parts, the three least are
 * together below 2^-21 of the whole, and are left out. */
#pragma once

#include "cl/tile/elements.cl"

/* Cuts the leading eight bits off two values, and returns those as a word of bf16. */
INLINE uint take_part(float2 *rest)
{
    const uint2 bits = as_uint2(*rest);
    *rest -= as_float2(bits & 0xffff0000);
    return as_uint(as_ushort4(bits).odd);
}

/* The parts of a and of b in each product. Small products come early, while the sum that they are
 * rounded to is small too, and neighbours share a part. */
#define PART_PRODUCTS 6
INLINE int2 parts_of_product(int product)
{
    return (int2)(0x021100 >> 4 * product & 3, 0x000112 >> 4 * product & 3);
}
