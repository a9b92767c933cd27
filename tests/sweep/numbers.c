#include "numbers.h"

#include <math.h>
#include <string.h>

/* SplitMix64. */
uint64_t sweep_random_bits(sweep_random *random)
{
    random->state += 0x9e3779b97f4a7c15u;
    uint64_t bits = random->state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

int64_t sweep_random_below(sweep_random *random, int64_t limit)
{
    return (int64_t)(sweep_random_bits(random) % (uint64_t)limit);
}

/* A sum of four uniform values costs no logarithm. The odd scale fills all of an f32's bits. */
double sweep_random_normal(sweep_random *random)
{
    const uint64_t bits = sweep_random_bits(random);
    const uint64_t sum =
        (bits & 0xffff) + ((bits >> 16) & 0xffff) + ((bits >> 32) & 0xffff) + (bits >> 48);
    return ((double)(int64_t)sum - 131069.5) * (1.7320508075688772 / 65536);
}

void sweep_fill_normal(sweep_random *random, portile_dtype dtype, void *data, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sweep_store(dtype, data, i, sweep_random_normal(random));
}

typedef struct float_format {
    int fraction_bits, exponent_bits, bias;
} float_format;

static float_format format_of(portile_dtype dtype)
{
    if (dtype == PORTILE_F16)
        return (float_format){10, 5, 15};
    return (float_format){dtype == PORTILE_BF16 ? 7 : 23, 8, 127};
}

static double power_of_two(int exponent)
{
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The exponent that the format gives a magnitude; subnormals share the lowest one. */
static int exponent_in(float_format format, double magnitude)
{
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    const int exponent = (int)((bits >> 52) & 0x7ff) - 1023;
    return exponent < 1 - format.bias ? 1 - format.bias : exponent;
}

uint32_t sweep_encode(portile_dtype dtype, double value)
{
    if (dtype == PORTILE_I32 || dtype == PORTILE_BOOL)
        return (uint32_t)(int32_t)value;
    const float_format format = format_of(dtype);
    const uint32_t infinity = ((1u << format.exponent_bits) - 1) << format.fraction_bits;
    if (isnan(value))
        return infinity | (1u << (format.fraction_bits - 1));
    const uint32_t sign = (uint32_t)(signbit(value) != 0)
                          << (format.exponent_bits + format.fraction_bits);
    const int exponent = exponent_in(format, value);
    if (exponent > format.bias)
        return sign | infinity;
    /* Adding 2^52 rounds to a whole number of steps. A carry runs on into the exponent. */
    const double steps = fabs(value) * power_of_two(format.fraction_bits - exponent);
    const double shifted = steps + 0x1p52;
    const uint32_t binades = (uint32_t)(exponent + format.bias - 1);
    return sign | ((binades << format.fraction_bits) + (uint32_t)(shifted - 0x1p52));
}

double sweep_decode(portile_dtype dtype, uint32_t bits)
{
    if (dtype == PORTILE_I32 || dtype == PORTILE_BOOL)
        return (int32_t)bits;
    if (dtype != PORTILE_F16) {
        const uint32_t wide = dtype == PORTILE_BF16 ? bits << 16 : bits;
        float value;
        memcpy(&value, &wide, sizeof value);
        return value;
    }
    const int exponent = (int)((bits >> 10) & 31);
    const uint32_t fraction = bits & 1023;
    const double sign = 1 - (double)((bits >> 14) & 2);
    if (exponent == 31)
        return fraction ? NAN : sign * INFINITY;
    if (exponent == 0)
        return sign * fraction * 0x1p-24;
    return sign * (1024 + fraction) * power_of_two(exponent - 25);
}

uint32_t sweep_load_bits(portile_dtype dtype, const void *data, int64_t index)
{
    if (dtype == PORTILE_BOOL)
        return ((const uint8_t *)data)[index];
    if (dtype == PORTILE_F16 || dtype == PORTILE_BF16)
        return ((const uint16_t *)data)[index];
    uint32_t bits;
    memcpy(&bits, (const float *)data + index, sizeof bits);
    return bits;
}

void sweep_store_bits(portile_dtype dtype, void *data, int64_t index, uint32_t bits)
{
    if (dtype == PORTILE_F32 || dtype == PORTILE_I32)
        memcpy((float *)data + index, &bits, sizeof bits);
    else if (dtype == PORTILE_BOOL)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else
        ((uint16_t *)data)[index] = (uint16_t)bits;
}

double sweep_load(portile_dtype dtype, const void *data, int64_t index)
{
    return sweep_decode(dtype, sweep_load_bits(dtype, data, index));
}

void sweep_store(portile_dtype dtype, void *data, int64_t index, double value)
{
    if (dtype == PORTILE_F32 && !isnan(value))
        ((float *)data)[index] = (float)value;
    else
        sweep_store_bits(dtype, data, index, sweep_encode(dtype, value));
}

double sweep_rounding_error(portile_dtype dtype, double magnitude)
{
    const float_format format = format_of(dtype);
    return power_of_two(exponent_in(format, magnitude) - format.fraction_bits - 1);
}

bool sweep_is_close(portile_dtype dtype, double actual, double expected, double slack)
{
    if (isnan(expected))
        return isnan(actual);
    if (slack > 0 && isfinite(expected) &&
        fabs(actual - expected) <= slack + sweep_rounding_error(dtype, fabs(expected) + slack))
        return true;
    return actual == sweep_decode(dtype, sweep_encode(dtype, expected));
}
