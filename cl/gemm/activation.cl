/* The activations, in the form that src/core/activation.h explains. */
#pragma once

#include "cl/gemm/arguments.h"
#include "cl/tile/elements.cl"
#include "src/core/activation.h"

#if USES_PTX
#include "cl/tile/ptx.cl"

#define EACH(function, v) (float4)(function(v.x), function(v.y), function(v.z), function(v.w))
#define RECTIFY(x) -min_or_nan(-(x), -0.0f)

INLINE float4 rectified(float4 v)
{
    return EACH(RECTIFY, v);
}

INLINE float4 flushed_exp2(float4 v)
{
    return EACH(quick_exp2, v);
}

INLINE float4 reciprocal(float4 v)
{
    return EACH(quick_reciprocal, v);
}
#else
INLINE float4 rectified(float4 v)
{
    return v < 0 ? (float4)0 : v;
}

INLINE float4 flushed_exp2(float4 v)
{
    return v < -126 ? (float4)0 : exp2(v);
}

INLINE float4 reciprocal(float4 v)
{
    return 1 / v;
}
#endif

INLINE float4 of_degree_7(float4 x, float a, float b, float c, float d, float e, float f, float g,
                          float h)
{
    return ((((((a * x + b) * x + c) * x + d) * x + e) * x + f) * x + g) * x + h;
}

INLINE float4 normal_tail(float4 t)
{
    const float4 s = reciprocal(0.25f * t + 1);
    return of_degree_7(s, PTL_GELU_SERIES) * s * flushed_exp2(t * t * (-0.5f * M_LOG2E_F));
}

/* The same to 2^-14.6*(1 + t*t), in little more than half the instructions. The polynomial is a
 * minimax fit to the tail's logarithm, and keeps falling where the tail is 0 in f32. */
INLINE float4 rough_normal_tail(float4 t)
{
    return flushed_exp2(of_degree_7(t, -6.20931019e-7f, 3.04765217e-5f, -6.23481872e-4f,
                                    7.06371851e-3f, -0.0506862216f, -0.461700588f, -1.15016401f,
                                    -1.00005209f));
}

/* 1/(1 + x) for x from 0 to 1, to 2^-14.2. A GPU takes as long for a reciprocal as for eight
 * multiply-adds. */
INLINE float4 rough_share(float4 x)
{
    const float4 high = (-0.104484566f * x + 0.417938501f) * x - 0.770573914f;
    return ((high * x + 0.953421354f) * x - 0.996275842f) * x + 0.999948978f;
}

/* `is_rough` asks only for what a 16-bit result can show. */
INLINE float4 activate(int activation, bool is_rough, float4 x)
{
    if (activation == PTL_CL_NO_ACTIVATION)
        return x;
    if (activation == PTL_CL_RELU)
        return rectified(x);
    if (activation == PTL_CL_GELU) {
        const float4 t = fmin(fabs(x), (float4)PTL_TAIL_END);
        return rectified(x) - t * (is_rough ? rough_normal_tail(t) : normal_tail(t));
    }
    const float4 t = fabs(x);
    const float4 slope = activation == PTL_CL_SILU ? (float4)-M_LOG2E_F
                                                   : t * t * (-M_LOG2E_F * PTL_GELU_TANH_CUBIC) -
                                                         M_LOG2E_F * PTL_GELU_TANH_LINEAR;
    const float4 power = flushed_exp2(t * slope);
    /* It is below 1 anyway, but this makes 0 of Inf times 0, and comes free with the product. */
    const float4 product = fmin(fmax(t * power, (float4)0), (float4)1);
    return rectified(x) - product * (is_rough ? rough_share(power) : reciprocal(1 + power));
}
