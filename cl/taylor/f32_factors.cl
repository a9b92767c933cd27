/* How sum.cl keeps a step's factors and makes features of them. Each factor is times its token's
 * first weight, so a feature is times the square. */
#pragma once

#include "cl/taylor/tokens.cl"

typedef float factor_word;

/* Where a factor's tokens start. The paddings put the factors of a quad in different banks for
 * reading, and the quads for writing. */
#define PITCH (STEP + (ACC_RUN == 2 ? 8 : 4))
#define LINE_OF(factor) ((factor) * PITCH + (factor) / 4 * 4)

INLINE void store_tokens(__local float *to, float4 tokens, int count)
{
    if (count == 4)
        *(__local float4 *)to = tokens;
    else if (count == 2)
        *(__local float2 *)to = tokens.lo;
    else
        *to = tokens.x;
}

/* `count` tokens of a quad. */
INLINE void store_factors(const ptl_cl_taylor *p, __local float *four_lines, int token, uint16 bits,
                          float4 roots, int count)
{
    float16 x = patch_values(bits).s048c159d26ae37bf;
    if (WEIGHS_ALL || p->terms.weighing == PTL_CL_BY_WORKSPACE)
        x = p->terms.power * p->terms.mantissa * x * (float16)(roots, roots, roots, roots);
    const float4 lines[4] = {x.s0123, x.s4567, x.s89ab, x.scdef};
    UNROLL_CALLS(i, 4, store_tokens(four_lines + i * PITCH + token, lines[i], count));
}

/* The constants 1 and 0. */
INLINE void store_constants(__local float *four_lines, int token, float4 roots, int count)
{
    store_tokens(four_lines + token, roots, count);
    store_tokens(four_lines + PITCH + token, 0, count);
}

#define LAST_COL_SUMS OWN_ROWS

/* For 16 tokens. `pairs` has the lines of each own row's factors. A lane's rows in one fragment
 * have the same second factor. */
INLINE void make_features(const __local float *factors, const __local step_weights *weights,
                          int token, const int2 *pairs, int fragments, float *stack,
                          float *last_col)
{
    UNROLL_ON_GPU
    for (int fragment = 0; fragment < fragments; fragment++) {
        const int first = fragment * ACC_ROWS;
        float *features = stack + fragment * ACC_SIZE;
        UNROLL
        for (int i = 0; i < ACC_SIZE; i += 2)
            vstore2(own_two(factors + pairs[first + acc_row(i)].x + token, i) *
                        own_two(factors + pairs[first].y + token, i),
                    i / 2, features);
        add_row_dots(last_col + first, features, &weights->second[token], true);
    }
}

/* For 16 * DEPTH tokens. */
INLINE void add_features(const __local factor_word *factors, const __local step_weights *weights,
                         int token, const int2 *pairs, product_size size, float_tile values,
                         float *acc, float *last_col)
{
    float features[DEPTH * STACK];
    UNROLL_CALLS(i, DEPTH,
                 make_features(factors, weights, token + 16 * i, pairs, size.fragments,
                               features + i * STACK, last_col));
    multiply_unsplit(acc, features, size, values, token, SUMMING);
}

/* Gives each own row's whole sum. */
INLINE void finish_last_col(const float *sums, __local float4 *trades, float *last_col)
{
    UNROLL_CALLS(own, OWN_ROWS, last_col[own] = sums[own]);
    add_up_rows(last_col, OWN_ROWS, trades);
}
