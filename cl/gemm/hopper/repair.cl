/* Sums a tile again where split operands can't be trusted. Inf's rest is NaN, the rests of tiny
 * values underflow, and values near FLT_MAX round up to Inf.
 *
 * The second pass stays on the tensor cores. It leaves the brackets of Inf and NaN out, and scales
 * each operand by a power of two, so that nothing underflows and most room is left above. Only for
 * values that span nearly all of f32's range does a third pass use plain multiply-add. */
#pragma once

#include "cl/gemm/hopper/split.cl"
#include "cl/gemm/totals.cl"

/* Four k of the row whose line lane number `lane` gives to ldmatrix. */
INLINE float4 load_row(const unit_state *u, const __local uchar *stage, uint lane, uint chunk)
{
    float4 values =
        as_float4(load_chunk(A_PANEL(stage) + chunk_place(A, from_lane(u->line, lane), chunk)));
    if (IS_PAIRS(A))
        values *= as_float4(
            load_chunk(A_PANEL(stage) + chunk_place(A, from_lane(u->i_line, lane), chunk)));
    return values;
}

/* Keeps the accumulators in wgmma's layout: two rows, eight apart, of each column. */
INLINE void multiply_plainly(const unit_state *u, const __local uchar *stage, float *acc)
{
    NO_UNROLL
    for (uint chunk = 0; chunk < TILE_K / 4; chunk++) {
        const float4 rows[2] = {load_row(u, stage, LANE / 4, chunk),
                                load_row(u, stage, LANE / 4 + 8, chunk)};
        UNROLL
        for (int col = 0; col < ACCUMULATORS / 2; col++) {
            const int first = col / 2 * 4 + col % 2;
            const uint place = swizzled(8, LANE % 4 * 2 + col % 2, chunk) + col / 2 * 8 * 128;
            const float4 b = as_float4(load_chunk(HIGH_PANEL(stage) + place));
            UNROLL
            for (int row = 0; row < 2; row++) {
                const float4 a = rows[row];
                float *sum = &acc[first + 2 * row];
                *sum = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, *sum))));
            }
        }
    }
}

/* Stages the step before k, which the registers hold, and loads step k into them. */
INLINE void pass_step_on(unit_state *u, int way, const ptl_cl_gemm *p, const work *w,
                         const operand *operands, long k, __local uchar *stage)
{
    UNROLL
    for (int side = A; side <= B; side++) {
        if (k > w->k_begin && k - TILE_K < w->k_end && has_pieces(shape_of(side)))
            stage_values(u, way, side, stage);
    }
    UNROLL
    for (int side = A; side <= B; side++) {
        if (k < w->k_end && has_pieces(shape_of(side))) {
            global_tile step = find_step(p, w, side, &operands[side], k);
            load_values(u, p, side, &step, k);
        }
    }
}

/* From the operands themselves, through the pipeline's first two slots. */
INLINE void sum_again(unit_state *u, int way, const ptl_cl_gemm *p, const work *w,
                      const __global element *a, const __global element *b, __local uchar *stages,
                      float *acc)
{
    const operand operands[2] = {find_operand(p, w, A, a), find_operand(p, w, B, b)};
    NO_UNROLL
    for (int step = 0; step < 2; step++)
        pass_step_on(u, way, p, w, operands, w->k_begin + step * TILE_K, stages);
    volatile float4 totals[ACCUMULATORS / 4]; /* no registers are left for them */
    int filled = 0;
    long k = w->k_begin;
    do {
        const bool is_first = k == w->k_begin;
        clear_accumulators(acc);
        NO_UNROLL
        for (const long stop = min(w->k_end, k + (long)p->flush_steps * TILE_K); k < stop;
             k += TILE_K) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (way == PLAINLY)
                multiply_plainly(u, stages + filled * STAGE_BYTES, acc);
            else
                split_and_multiply(u, way, stages + filled * STAGE_BYTES, acc);
            filled ^= 1;
            pass_step_on(u, way, p, w, operands, k + 2 * TILE_K, stages + filled * STAGE_BYTES);
            if (way != PLAINLY)
                await_multiplies(acc);
        }
        UNROLL
        for (int i = 0; i < ACCUMULATORS / 4; i++) {
            float4 four = (float4)(acc[4 * i], acc[4 * i + 1], acc[4 * i + 2], acc[4 * i + 3]);
            if (!is_first)
                four += totals[i];
            totals[i] = four;
            vstore4(four, i, acc);
        }
    } while (k < w->k_end);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE bool has_non_finite(const float *acc)
{
    float zero_or_nan = 0;
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        zero_or_nan = fma(acc[i], 0.0f, zero_or_nan);
    return isnan(zero_or_nan);
}

INLINE float power_of_two(int exponent)
{
    return as_float((exponent + 127) << 23);
}

/* Takes the side's least magnitude to about 2^-51, and so the least product to SMALLEST_SPLIT. */
INLINE int choose_exponent(const unit_state *u, int side, __local uint *shared)
{
    const int biased = least_in_group(u->least[side], shared) >> 24;
    return max(-51 - (biased > 0 ? biased - 127 : -149), -126);
}

/* Whether the careful pass's finite values are so large that one, or a sum, could reach Inf. */
INLINE bool may_overflow(const unit_state *u, const work *w, __local uint *shared)
{
    float largest[2];
    UNROLL
    for (int side = A; side <= B; side++) {
        const uint key = ~least_in_group(~u->largest[side], shared);
        largest[side] = as_float((key - KEY_OF_ZERO) / 2) * u->scale[side];
    }
    const float sum = largest[A] * largest[B] * (w->k_end - w->k_begin);
    return fmax(fmax(largest[A], largest[B]), sum) >= 0x1p127f;
}

/* The factor may be beyond f32, so it comes in halves. A sum that passes FLT_MAX by no more than
 * the error of splitting stays finite, as its true value may. */
INLINE float unscale(float sum, int exponent)
{
    const float halfway = sum * power_of_two(exponent / 2);
    const float rest = power_of_two(exponent - exponent / 2);
    const float whole = halfway * rest;
    const float least = halfway * (SPLITS ? 1 - 0x1p-17f : 1 - 0x1p-10f) * rest;
    return isfinite(least) ? clamp(whole, -FLT_MAX, FLT_MAX) : whole;
}

INLINE void repair(unit_state *u, const ptl_cl_gemm *p, const work *w, const __global element *a,
                   const __global element *b, __local uchar *stages, float *acc)
{
    const bool saw_tiny = min(u->least[A], u->least[B]) < magnitude_key(SMALLEST_SPLIT);
    if (!any_in_group(saw_tiny || has_non_finite(acc)))
        return;
    int total_exponent = 0;
    UNROLL
    for (int side = A; side <= B; side++) {
        const int exponent = choose_exponent(u, side, (__local uint *)stages);
        u->scale[side] = power_of_two(exponent);
        u->largest[side] = KEY_OF_ZERO;
        total_exponent += exponent;
    }
    sum_again(u, CAREFULLY, p, w, a, b, stages, acc);
    if (any_in_group(has_non_finite(acc)) && may_overflow(u, w, (__local uint *)stages)) {
        sum_again(u, PLAINLY, p, w, a, b, stages, acc);
        return;
    }
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        acc[i] = unscale(acc[i], -total_exponent);
}
