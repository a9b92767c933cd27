/* A GEMM's bias and activation. The scalar unit includes this too, as it does rows.h. */
#ifndef PTL_CPU_UNITS_VECTOR_ACTIVATION_H
#define PTL_CPU_UNITS_VECTOR_ACTIVATION_H

#include "cpu/units/vector/rows.h"
#include "src/core/activation.h"

static inline vector logistic_tail(vector t)
{
    const vector power = exponential(-t);
    return power / (splat(1) + power);
}

static inline vector normal_tail(vector t)
{
    static const float series[] = {PTL_GELU_SERIES};
    const vector s = splat(1) / multiply_add(t, splat(0.25F), splat(1));
    vector sum = splat(series[0]);
    PTL_UNROLLED
    for (size_t i = 1; i < sizeof series / sizeof *series; i++)
        sum = multiply_add(sum, s, splat(series[i]));
    return sum * s * exponential(t * t * splat(-0.5F));
}

PTL_SPECIALISED vector activated(portile_activation activation, vector x)
{
    if (activation == PORTILE_ACTIVATION_NONE)
        return x;
    const vector rectified = zero_if_below(x, x, 0);
    if (activation == PORTILE_ACTIVATION_RELU)
        return rectified;
    const vector t = -larger((vector)((lane_bits)x | 0x80000000), splat(-PTL_TAIL_END));
    if (activation == PORTILE_ACTIVATION_GELU)
        return rectified - t * normal_tail(t);
    if (activation == PORTILE_ACTIVATION_SILU)
        return rectified - t * logistic_tail(t);
    const vector slope =
        multiply_add(t * t, splat(PTL_GELU_TANH_CUBIC), splat(PTL_GELU_TANH_LINEAR));
    return rectified - t * logistic_tail(t * slope);
}

/* A ragged end takes the same arithmetic as the rest, so tiling changes no bits. */
PTL_SPECIALISED void activate_part(portile_activation activation, float *sums, int count,
                                   float alpha, const float *bias, bool repeats_bias)
{
    const vector added = repeats_bias ? splat(*bias) : load_part(PORTILE_F32, bias, count);
    const vector values = activated(
        activation, multiply_add(splat(alpha), load_part(PORTILE_F32, sums, count), added));
    memcpy(sums, &values, (size_t)count * sizeof *sums);
}

PTL_SPECIALISED void activate_as(portile_activation activation, float *acc, int64_t acc_stride,
                                 int rows, int cols, float alpha, ptl_cpu_view bias)
{
    const bool repeats = bias.col_stride == 0;
    for (int r = 0; r < rows; r++, acc += acc_stride) {
        const float *added = (const float *)bias.data + r * bias.row_stride;
        int c = 0;
        for (; c + LANES <= cols; c += LANES)
            activate_part(activation, acc + c, LANES, alpha, added + c * bias.col_stride, repeats);
        if (c < cols)
            activate_part(activation, acc + c, cols - c, alpha, added + c * bias.col_stride,
                          repeats);
    }
}

static void activate(portile_activation activation, float *acc, int64_t acc_stride, int rows,
                     int cols, float alpha, const ptl_cpu_view *bias)
{
    if (activation == PORTILE_ACTIVATION_RELU)
        activate_as(PORTILE_ACTIVATION_RELU, acc, acc_stride, rows, cols, alpha, *bias);
    else if (activation == PORTILE_ACTIVATION_GELU)
        activate_as(PORTILE_ACTIVATION_GELU, acc, acc_stride, rows, cols, alpha, *bias);
    else if (activation == PORTILE_ACTIVATION_GELU_TANH)
        activate_as(PORTILE_ACTIVATION_GELU_TANH, acc, acc_stride, rows, cols, alpha, *bias);
    else if (activation == PORTILE_ACTIVATION_SILU)
        activate_as(PORTILE_ACTIVATION_SILU, acc, acc_stride, rows, cols, alpha, *bias);
    else
        activate_as(PORTILE_ACTIVATION_NONE, acc, acc_stride, rows, cols, alpha, *bias);
}

#endif
