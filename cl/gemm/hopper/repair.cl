/* Sums a tile again where split operands can't be trusted. Inf's rest is NaN, the rests of tiny
 * values underflow, and values near FLT_MAX round up to Inf.
 *
 * The careful pass stays on the tensor cores. It leaves the brackets of Inf and NaN out, and scales
 * each operand by a power of two, so that nothing underflows and most room is left above. A tile
 * whose values span nearly all of f32's range would then overflow. It is marked for fma, or, in a
 * kernel without MARKS, takes a plain pass here. */
#pragma once

#include "cl/gemm/hopper/plain.cl"
#include "cl/gemm/totals.cl"

#define REPAIRS_SUMS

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
            load_chunks(shape_of(side), &step, u->lines[side]);
        }
    }
}

INLINE void find_largest(unit_state *u, const ptl_cl_gemm *p, const work *w, int side,
                         const __global element *data)
{
    const operand from = find_operand(p, w, side, data);
    NO_UNROLL
    for (long k = w->k_begin; k < w->k_end && has_pieces(shape_of(side)); k += TILE_K) {
        global_tile step = find_step(p, w, side, &from, k);
        load_chunks(shape_of(side), &step, u->lines[side]);
        UNROLL
        for (int i = 0; i < 4 * SIDE_LINES(side); i++)
            note_largest(u, side, as_float(element_of(u->lines[side][i / 4], i % 4)));
    }
}

/* Takes the side's least magnitude to about 2^-51, and so the least product to SMALLEST_SPLIT. */
INLINE int choose_exponent(uint least_key)
{
    const int biased = least_key >> 24;
    return max(-51 - (biased > 0 ? biased - 127 : -149), -126);
}

INLINE float4 four_of(const float *acc, int index)
{
    return (float4)(acc[4 * index], acc[4 * index + 1], acc[4 * index + 2], acc[4 * index + 3]);
}

/* From the operands themselves, through the pipeline's first two stages. */
INLINE void sum_again(unit_state *u, int way, const ptl_cl_gemm *p, const work *w,
                      const __global element *a, const __global element *b, __local uchar *stages,
                      float *acc)
{
    const operand operands[2] = {find_operand(p, w, A, a), find_operand(p, w, B, b)};
    NO_UNROLL
    for (int step = 0; step < 2; step++)
        pass_step_on(u, way, p, w, operands, w->k_begin + step * TILE_K, stages);
    volatile float4 totals[ACCUMULATORS / 4]; /* no registers are left */
    UNROLL
    for (int i = 0; i < ACCUMULATORS / 4; i++)
        totals[i] = 0;
    int filled = 0;
    long k = w->k_begin;
    do {
        clear_accumulators(acc);
        NO_UNROLL
        for (const long stop = min(w->k_end, k + p->flush_terms); k < stop; k += TILE_K) {
            barrier(CLK_LOCAL_MEM_FENCE);
            if (way == PLAINLY)
                multiply_plainly(stages + filled * STAGE_BYTES, acc);
            else
                split_and_multiply(u, way, stages + filled * STAGE_BYTES, acc);
            filled ^= 1;
            pass_step_on(u, way, p, w, operands, k + 2 * TILE_K, stages + filled * STAGE_BYTES);
            if (way != PLAINLY)
                await_multiplies(acc);
        }
        UNROLL
        for (int i = 0; i < ACCUMULATORS / 4; i++) {
            vstore4(four_of(acc, i) + totals[i], i, acc);
            totals[i] = four_of(acc, i);
        }
    } while (k < w->k_end);
    barrier(CLK_LOCAL_MEM_FENCE);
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

INLINE bool vouch_for_sums(unit_state *u, const ptl_cl_gemm *p, const work *w,
                           const __global element *a, const __global element *b,
                           __local uchar *stages, float *acc)
{
    if (!any_in_group(saw_tiny(u) || has_non_finite(acc, ACCUMULATORS)))
        return true;
    if (FINDS_LARGEST_LATE) {
        find_largest(u, p, w, A, a);
        find_largest(u, p, w, B, b);
    }
    int total_exponent = 0;
    float largest[2];
    UNROLL
    for (int side = A; side <= B; side++) {
        const uint2 keys = extremes_in_group(u, side, (__local uint2 *)stages);
        u->scale[side] = power_of_two(choose_exponent(keys.x));
        total_exponent += choose_exponent(keys.x);
        largest[side] = as_float((keys.y - KEY_OF_ZERO) / 2) * u->scale[side];
    }
    const float largest_sum = largest[A] * largest[B] * (w->k_end - w->k_begin);
    if (warp_uniform(fmax(fmax(largest[A], largest[B]), largest_sum) >= 0x1p127f)) {
        if (MARKS)
            return false;
        sum_again(u, PLAINLY, p, w, a, b, stages, acc);
        rearrange_plain_sums(stages, acc);
        return true;
    }
    sum_again(u, CAREFULLY, p, w, a, b, stages, acc);
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        acc[i] = unscale(acc[i], -total_exponent);
    return true;
}
