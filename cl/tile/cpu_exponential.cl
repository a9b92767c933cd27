/* The exponential on a CPU device. It is 0 where its nearest power of two is 2^-LEAST_POWER or
 * less. The includer defines that, as at most 127. */
#pragma once

#include "cl/tile/elements.cl"

/* exp(x) = power*(1 + rest), for x <= 1 or NaN. Drivers' own functions are several times slower. */
INLINE float16 split_exponential(float16 x, float16 *power)
{
    const float least = -LEAST_POWER * M_LN2_F, shifter = 0x1.8p23f + LEAST_POWER;
    const float16 held = x < least ? least : x;
    /* The sum's low bits are an exponent, which at the limit is that of 0. */
    const float16 shifted = held * M_LOG2E_F + shifter;
    const float16 r = held * M_LOG2E_F + (shifter - shifted);
    *power = as_float16(as_uint16(shifted) << 23) * (float)(1 << (127 - LEAST_POWER));
    const float16 high = (0.000154035195f * r + 0.00133907399f) * r + 0.00961823761f;
    return (((high * r + 0.0555035733f) * r + 0.240226492f) * r + 0.693147182f) * r;
}

INLINE float16 weight_of(float16 x)
{
    float16 power;
    const float16 rest = split_exponential(x, &power);
    return power * rest + power;
}
