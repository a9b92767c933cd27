/* Loading, converting and storing elements, four at a time, with no extension. "Bits" are elements
 * as stored, widened to 32 bits. */
#pragma once

#include "cl/runtime/arguments.h"

/* Macros serve as conditions throughout, and not every compiler can unroll a loop of unknown
 * length. Oclgrind would print a warning for each, despite -w. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
/* Never on a `do` loop, for which Mesa's translator to SPIR-V writes invalid code. */
#define NO_UNROLL _Pragma("unroll 1")
/* A CPU gains nothing from a thousand unrolled instructions, and takes long to compile them. */
#if ON_CPU
#define UNROLL_ON_GPU NO_UNROLL
#define INLINE_ON_GPU static __attribute__((noinline))
#else
#define UNROLL_ON_GPU UNROLL
#define INLINE_ON_GPU INLINE
#endif

/* Makes a call for each i below `count`, which is a constant. Older Intel compilers forget to
 * unroll a loop that holds the first call of a function, so that call comes before the loop. */
#define UNROLL_CALLS(i, count, call)  \
    do {                              \
        int i = 0;                    \
        call;                         \
        UNROLL_ON_GPU                 \
        for (i = 1; i < (count); i++) \
            call;                     \
    } while (0)

/* Given a whole step, AMD's and Intel's compilers load all its terms first, and spill. */
#ifdef SPARES_REGISTERS
#define UNROLL_TERMS _Pragma("unroll 2")
#else
#define UNROLL_TERMS UNROLL_ON_GPU
#endif

/* dpas needs the least size of sub-group, and in the largest other kernels spill. */
#ifdef INTEL_SUB_GROUP
#define KERNEL __kernel __attribute__((intel_reqd_sub_group_size(INTEL_SUB_GROUP)))
#else
#define KERNEL __kernel
#endif

#define SIZE_OF(dtype) ((dtype) == PTL_CL_F32 ? 4 : 2)

INLINE float4 to_floats(int dtype, uint4 bits)
{
    if (dtype == PTL_CL_F16) {
        const ushort4 halves = convert_ushort4(bits);
        return vload_half4(0, (const __private half *)&halves);
    }
    return as_float4(dtype == PTL_CL_BF16 ? bits << 16 : bits);
}

/* Rounds to nearest, ties to even. Devices disagree on a NaN's payload, so it is cleared. */
INLINE uint4 to_bits(int dtype, float4 values)
{
    if (dtype == PTL_CL_F16) {
        ushort4 halves;
        vstore_half4_rte(values, 0, (__private half *)&halves);
        return select(convert_uint4(halves), (uint4)0x7e00, isnan(values));
    }
    const uint4 bits = select(as_uint4(values), (uint4)0x7fc00000, isnan(values));
    return dtype == PTL_CL_BF16 ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits;
}

/* Four consecutive elements whose address is a multiple of their size. */
INLINE uint4 load_quad(int dtype, const __global void *data, long offset)
{
    if (dtype == PTL_CL_F32)
        return *(const __global uint4 *)((const __global uint *)data + offset);
    return convert_uint4(*(const __global ushort4 *)((const __global ushort *)data + offset));
}

INLINE void store_quad(int dtype, __global void *data, long offset, uint4 bits)
{
    if (dtype == PTL_CL_F32)
        *(__global uint4 *)((__global uint *)data + offset) = bits;
    else
        *(__global ushort4 *)((__global ushort *)data + offset) = convert_ushort4(bits);
}

INLINE uint load_one(int dtype, const __global void *data, long offset)
{
    return dtype == PTL_CL_F32 ? ((const __global uint *)data)[offset]
                               : ((const __global ushort *)data)[offset];
}

INLINE float load_float(int dtype, const __global void *data, long offset)
{
    return to_floats(dtype, (uint4)load_one(dtype, data, offset)).x;
}

INLINE void store_one(int dtype, __global void *data, long offset, uint bits)
{
    if (dtype == PTL_CL_F32)
        ((__global uint *)data)[offset] = bits;
    else
        ((__global ushort *)data)[offset] = (ushort)bits;
}

/* The first `count` of four elements, and zeros for the rest. */
INLINE uint4 load_strided(int dtype, const __global void *data, long offset, long stride, int count)
{
    return (uint4)(count > 0 ? load_one(dtype, data, offset) : 0,
                   count > 1 ? load_one(dtype, data, offset + stride) : 0,
                   count > 2 ? load_one(dtype, data, offset + 2 * stride) : 0,
                   count > 3 ? load_one(dtype, data, offset + 3 * stride) : 0);
}

INLINE void store_strided(int dtype, __global void *data, long offset, long stride, int count,
                          uint4 bits)
{
    if (count > 0)
        store_one(dtype, data, offset, bits.x);
    if (count > 1)
        store_one(dtype, data, offset + stride, bits.y);
    if (count > 2)
        store_one(dtype, data, offset + 2 * stride, bits.z);
    if (count > 3)
        store_one(dtype, data, offset + 3 * stride, bits.w);
}

/* How many of the `most` indices from `start` on lie below `end`; may be negative. */
INLINE int left_of(long start, long end, int most)
{
    return (int)min(end - start, (long)most);
}

/* Counts tiles and batches. Dividing is much quicker where 32 bits are enough. */
#if NARROW_ORDINALS
typedef uint ordinal;
#else
typedef ulong ordinal;
#endif

/* Takes the fastest digit off a mixed-radix number. */
INLINE ordinal take_digit(ordinal *number, ordinal radix)
{
    /* The last digit is the commonest, and a division is on every tile's critical path. */
    ordinal rest = 0;
    if (*number >= radix)
        rest = *number / radix;
    const ordinal digit = *number - rest * radix;
    *number = rest;
    return digit;
}
