/* AMD's mfma, on CDNA 2 (gfx90a) and CDNA 3 (gfx942) in waves of 64. See unit_matrix.cl. */
#pragma once

#include "cl/tile/patches.cl"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

/* Else the compiler plans for one wave a SIMD, and takes registers that keep the others out. */
#define UNIT_ATTRIBUTES __attribute__((amdgpu_waves_per_eu(3)))

#define LEFT_ROWS 16
#define LEFT_RUN 4
#define FIRST_ROW (LANE / 16 * 4)
typedef float4 lane_sums;

/* Each 16 lanes hold one quad of k. */
typedef uint2 left_fragment, right_fragment;
#define read_left(stage, outer, k) read_quad(stage, B, (outer) + LANE % 16, (k) + LANE / 16 * 4)
#define read_right(stage, outer, k) read_quad(stage, A, (outer) + LANE % 16, (k) + LANE / 16 * 4)

#if DTYPE == PTL_CL_F16
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(left), as_half4(right), acc, 0, 0, 0)
#else
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(left), as_short4(right), acc, 0, 0, 0)
#endif

/* gfx90a takes subnormal inputs as zero, and in f16 those are everyday values: all below 6e-5. */
#if INSTRUCTION == PTL_CL_MFMA_GFX90A && DTYPE == PTL_CL_F16

#define ANY_LANE(condition) (__builtin_amdgcn_ballot_w64(condition) != 0)

/* Multiplies each lane's first term. Four of these take the place of one MULTIPLY. */
#define MULTIPLY_WIDENED(left, right, acc)                            \
    __builtin_amdgcn_mfma_f32_16x16x4f32(to_float((left).x & 0xffff), \
                                         to_float((right).x & 0xffff), acc, 0, 0, 0)

INLINE bool has_subnormal(const uint2 *fragments, int count)
{
    /* Doubling drops the sign, and subtracting wraps zero round to the top. */
    ushort4 least = 0xffff;
    UNROLL
    for (int i = 0; i < count; i++)
        least = min(least, as_ushort4(fragments[i]) * (ushort)2 - (ushort)2);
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

#endif
