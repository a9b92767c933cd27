/* Sums a tile again where split operands can't be trusted. Inf's rest is NaN, the rests of tiny
 * values underflow, and values near FLT_MAX round up to Inf.
 *
 * The careful pass stays on the tensor cores. It leaves the brackets of Inf and NaN out, and scales
 * each operand by a power of two, so that nothing underflows and most room is left above. If values
 * span nearly all of f32's range, it stops at the stretch that overflows, and plain multiply-add
 * takes the remaining terms. */
#pragma once

#include "cl/gemm/hopper/plain.cl"
#include "cl/gemm/totals.cl"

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

INLINE float4 four_of(const float *acc, int index)
{
    return (float4)(acc[4 * index], acc[4 * index + 1], acc[4 * index + 2], acc[4 * index + 3]);
}

/* From the operands themselves, through the pipeline's first two slots. Returns the k that it
 * reached, and leaves the sum so far in `totals`. If that is the end, `acc` has the sum too. */
INLINE long sum_again(unit_state *u, int way, const ptl_cl_gemm *p, const work *w,
                      const __global element *a, const __global element *b, __local uchar *stages,
                      float *acc, volatile float4 *totals)
{
    const operand operands[2] = {find_operand(p, w, A, a), find_operand(p, w, B, b)};
    NO_UNROLL
    for (int step = 0; step < 2; step++)
        pass_step_on(u, way, p, w, operands, w->k_begin + step * TILE_K, stages);
    UNROLL
    for (int i = 0; i < ACCUMULATORS / 4; i++)
        totals[i] = 0;
    int filled = 0;
    long k = w->k_begin;
    do {
        const long start = k;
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
        for (int i = 0; i < ACCUMULATORS / 4; i++)
            vstore4(four_of(acc, i) + totals[i], i, acc);
        /* This slot was just multiplied, so it is idle after any_in_group()'s barrier. */
        __local uint *idle = (__local uint *)(stages + (filled ^ 1) * STAGE_BYTES);
        if (way == CAREFULLY &&
            warp_uniform(any_in_group(has_non_finite(acc)) && may_overflow(u, w, idle)))
            return start;
        UNROLL
        for (int i = 0; i < ACCUMULATORS / 4; i++)
            totals[i] = four_of(acc, i);
    } while (k < w->k_end);
    barrier(CLK_LOCAL_MEM_FENCE);
    return w->k_end;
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
    if (!any_in_group(saw_tiny(u) || has_non_finite(acc)))
        return;
    int total_exponent = 0;
    UNROLL
    for (int side = A; side <= B; side++) {
        const int exponent = choose_exponent(u, side, (__local uint *)stages);
        u->scale[side] = power_of_two(exponent);
        u->largest[side] = KEY_OF_ZERO;
        total_exponent += exponent;
    }
    volatile float4 scaled[ACCUMULATORS / 4], plain[ACCUMULATORS / 4]; /* no registers are left */
    work rest = *w;
    rest.k_begin = sum_again(u, CAREFULLY, p, w, a, b, stages, acc, scaled);
    if (rest.k_begin < rest.k_end) {
        sum_again(u, PLAINLY, p, &rest, a, b, stages, acc, plain);
        rearrange_plain_sums(stages, acc);
    } else {
        clear_accumulators(acc);
    }
    UNROLL
    for (int i = 0; i < ACCUMULATORS / 4; i++) {
        const float4 four = scaled[i];
        const float sums[4] = {four.x, four.y, four.z, four.w};
        UNROLL
        for (int j = 0; j < 4; j++)
            acc[4 * i + j] += unscale(sums[j], -total_exponent);
    }
}
