/* f32_factors.cl for bf16 keys on NVIDIA's tensor cores. As in k_cross_mm, the product of two is
 * exactly two bf16 parts, which two instructions make for two tokens. The tensor cores sum the last
 * column too. */
#pragma once

#include "cl/taylor/tokens.cl"

typedef uint factor_word;

#define PITCH (STEP / 2 + 4)
#define LINE_OF(factor) ((factor) * PITCH + (factor) / 4 * 2)

/* Two tokens or four. */
INLINE void store_tokens(__local uint *to, uint2 tokens, int count)
{
    if (count == 4)
        *(__local uint2 *)to = tokens;
    else
        *to = tokens.x;
}

INLINE void store_factors(const ptl_cl_taylor *p, __local uint *four_lines, int token, uint16 bits,
                          float4 roots, int count)
{
    const uint8 x = transposed(bits.lo);
    const uint2 lines[4] = {x.s01, x.s23, x.s45, x.s67};
    UNROLL_CALLS(i, 4, store_tokens(four_lines + i * PITCH + token / 2, lines[i], count));
}

INLINE void store_constants(__local uint *four_lines, int token, float4 roots, int count)
{
    store_tokens(four_lines + token / 2, as_uint2(as_ushort8(roots).odd), count);
    store_tokens(four_lines + PITCH + token / 2, 0, count);
}

#define LAST_COL_SUMS (4 * ROW_FRAGMENTS)

INLINE void make_features(const __local uint *factors, int token, const int2 *pairs, int fragments,
                          left_stack lefts, float *last_col)
{
    const __local uint *own = factors + token / 2 + LANE % 4;
    const uint2 ones = 0x3f803f80;
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < fragments; fragment++) {
        const int2 *rows = pairs + fragment * ACC_ROWS;
        uint parts[4][2];
        UNROLL
        for (int i = 0; i < 4; i++)
            multiply_in_bf16(own[rows[i % 2].x + i / 2 * 4], own[rows[0].y + i / 2 * 4], parts[i]);
        UNROLL_ON_GPU
        for (int part = 0; part < 2; part++) {
            lefts[part][fragment] =
                (uint4)(parts[0][part], parts[1][part], parts[2][part], parts[3][part]);
            multiply_16x8(PTL_CL_BF16, last_col + 4 * fragment, lefts[part][fragment], ones);
        }
    }
}

INLINE void add_features(const __local factor_word *factors, const __local step_weights *weights,
                         int token, const int2 *pairs, product_size size, float_tile values,
                         float *acc, float *last_col)
{
    left_stack lefts[DEPTH];
    UNROLL_CALLS(i, DEPTH,
                 make_features(factors, token + 16 * i, pairs, size.fragments, lefts[i], last_col));
    multiply_floats(acc, lefts, size, values, token, SUMMING);
}

INLINE void finish_last_col(const float *sums, __local float4 *trades, float *last_col)
{
    UNROLL_CALLS(own, OWN_ROWS, last_col[own] = sums[2 * own]);
}
