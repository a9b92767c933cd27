/* AMD's wmma, on RDNA 3 (gfx11) and RDNA 4 (gfx12) in waves of 32. See unit_matrix.cl. */
#pragma once

#include "cl/tile/patches.cl"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define LEFT_ROWS 16
#define LEFT_RUN 4
#define FIRST_ROW (LANE / 16 * 8)
typedef float8 lane_sums;

#if INSTRUCTION == PTL_CL_WMMA_GFX11

/* A lane holds all 16 k of a row, and the upper 16 lanes repeat the lower. */
typedef uint8 left_fragment, right_fragment;

/* The lower lanes get the even rows' sums, so those rows are given our first eight. */
INLINE left_fragment read_left(const __local uchar *stage, uint outer, uint k)
{
    return read_sixteen(stage, B, outer + LANE % 2 * 8 + LANE % 16 / 2, k);
}

INLINE right_fragment read_right(const __local uchar *stage, uint outer, uint k)
{
    return read_sixteen(stage, A, outer + LANE % 16, k);
}

#if DTYPE == PTL_CL_F16
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(left), as_half16(right), acc)
#else
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(left), as_short16(right), acc)
#endif

#else

/* The lower 16 lanes hold the first and third quad of k, and the upper lanes the others. */
typedef uint4 left_fragment, right_fragment;

INLINE uint4 read_fragment(const __local uchar *stage, int side, uint outer, uint k)
{
    return (uint4)(read_quad(stage, side, outer + LANE % 16, k + LANE / 16 * 4),
                   read_quad(stage, side, outer + LANE % 16, k + LANE / 16 * 4 + 8));
}

#define read_left(stage, outer, k) read_fragment(stage, B, outer, k)
#define read_right(stage, outer, k) read_fragment(stage, A, outer, k)

#if DTYPE == PTL_CL_F16
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(left), as_half8(right), acc)
#else
#define MULTIPLY(left, right, acc) \
    __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(as_short8(left), as_short8(right), acc)
#endif

#endif
