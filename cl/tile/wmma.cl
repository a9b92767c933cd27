/* Fragments on AMD's wmma, for RDNA 3 (gfx11) and RDNA 4 (gfx12) in waves of 32. */
#pragma once

#define B_RUN 4
#include "cl/tile/patch_copy.cl"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

INLINE uint from_other_half(uint value)
{
    return __builtin_amdgcn_permlanex16(value, value, 0x76543210, 0xfedcba98, false, false);
}

/* `bits` is always 16. */
INLINE float from_other_lane(float value, int bits)
{
    return as_float(from_other_half(as_uint(value)));
}

#if INSTRUCTION == PTL_CL_WMMA_GFX11

/* A lane holds all 16 terms of a line, and the upper 16 lanes repeat the lower. */
typedef uint8 frag_a, frag_b;

INLINE frag_a load_a(shared_tile from, uint row, uint k)
{
    return read_sixteen_terms(from, row + LANE_IN(from) % 16, k);
}

/* The lower lanes get the even lines' results, so those lines are given our first eight columns. */
INLINE frag_b load_b(shared_tile from, uint col, uint k)
{
    return read_sixteen_terms(from, col + LANE_IN(from) % 2 * 8 + LANE_IN(from) % 16 / 2, k);
}

INLINE frag_a words_to_a(const uint *words)
{
    uint others[4];
    UNROLL_ON_GPU
    for (int i = 0; i < 4; i++)
        others[i] = from_other_half(words[i]);
    const uint8 both = (uint8)(vload4(0, words), vload4(0, others));
    return LANE < 16 ? both : both.s45670123;
}

#if FRAGMENT_DTYPE == PTL_CL_F16
#define WMMA(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(left), as_half16(right), acc)
#else
#define WMMA(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(left), as_short16(right), acc)
#endif

#else

/* The instruction gives the lower 16 lanes terms 0 to 3 and 8 to 11. Any order will do that a and b
 * agree on, so they take 0 to 7, which are also the columns of their accumulators. */
typedef uint4 frag_a, frag_b;

INLINE uint4 load_fragment(shared_tile from, uint outer, uint k)
{
    return read_eight_terms(from, outer + LANE_IN(from) % 16, k + LANE_IN(from) / 16 * 8);
}

#define load_a load_fragment
#define load_b load_fragment

INLINE frag_a words_to_a(const uint *words)
{
    return vload4(0, words);
}

#if FRAGMENT_DTYPE == PTL_CL_F16
#define WMMA(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(left), as_half8(right), acc)
#else
#define WMMA(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(left), as_short8(right), acc)
#endif

#endif

INLINE void multiply_fragment(float *acc, frag_a a, frag_b b)
{
    vstore8(WMMA(b, a, vload8(0, acc)), 0, acc);
}
