/* Fragments on AMD's mfma, for CDNA 2 (gfx90a) and later in waves of 64. Each 16 lanes hold four
 * terms of a and b, and the same four columns of the accumulators. */
#pragma once

#define B_RUN 4
#include "cl/tile/patch_copy.cl"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

typedef uint2 frag_a, frag_b;

INLINE uint2 load_fragment(shared_tile from, uint outer, uint k)
{
    return read_four_terms(from, outer + LANE_IN(from) % 16, k + LANE_IN(from) / 16 * 4);
}

#define load_a load_fragment
#define load_b load_fragment

INLINE void multiply_fragment(float *acc, frag_a a, frag_b b)
{
    const float4 old = vload4(0, acc);
#if FRAGMENT_DTYPE == PTL_CL_F16
    vstore4(__builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(b), as_half4(a), old, 0, 0, 0), 0, acc);
#else
    vstore4(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(b), as_short4(a), old, 0, 0, 0), 0,
            acc);
#endif
}

INLINE frag_a words_to_a(const uint *words)
{
    return vload2(0, words);
}

INLINE float from_other_lane(float value, int bits)
{
    return as_float(__builtin_amdgcn_ds_bpermute(4 * (LANE ^ bits), as_int(value)));
}

/* gfx90a takes subnormal inputs as zero, and in f16 those are everyday values: all below 6e-5. */
#if INSTRUCTION == PTL_CL_MFMA_GFX90A && FRAGMENT_DTYPE == PTL_CL_F16
#define FLUSHES_SUBNORMAL_INPUTS

INLINE bool copy_and_find_subnormal(const uint2 *fragments, uint2 *copies, int count)
{
    /* Doubling drops the sign, and subtracting wraps zero round to the top. */
    ushort4 least = 0xffff;
    UNROLL
    for (int i = 0; i < count; i++) {
        copies[i] = fragments[i];
        least = min(least, as_ushort4(fragments[i]) * (ushort)2 - (ushort)2);
    }
    const ushort2 pair = min(least.lo, least.hi);
    return min(pair.x, pair.y) < 2 * 0x3ff;
}

/* Zeros follow the last term. */
INLINE void drop_first_terms(uint2 *fragments, int count)
{
    UNROLL
    for (int i = 0; i < count; i++)
        fragments[i] = as_uint2(as_ulong(fragments[i]) >> 16);
}

/* If any lane has a subnormal, the f32 instruction does the whole product, and the rests are zeros.
 * Otherwise they are the fragments themselves. */
INLINE void multiply_any_subnormals(float *acc, const frag_a *a, frag_a *rest_of_a, int rows,
                                    const frag_b *b, frag_b *rest_of_b, int cols)
{
    const bool has_subnormal =
        copy_and_find_subnormal(a, rest_of_a, rows) | copy_and_find_subnormal(b, rest_of_b, cols);
    if (__builtin_amdgcn_ballot_w64(has_subnormal) == 0)
        return;
    NO_UNROLL
    for (int term = 0; term < 4; term++) {
        UNROLL_ON_GPU
        for (int i = 0; i < rows * cols; i++) {
            const float left = to_float(rest_of_b[i % cols].x & 0xffff);
            const float right = to_float(rest_of_a[i / cols].x & 0xffff);
            vstore4(__builtin_amdgcn_mfma_f32_16x16x4f32(left, right, vload4(i, acc), 0, 0, 0), i,
                    acc);
        }
        drop_first_terms(rest_of_a, rows);
        drop_first_terms(rest_of_b, cols);
    }
}

#endif
