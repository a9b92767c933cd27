#include "numbers.h"

#include <math.h>
#include <string.h>

int64_t sweep_random_below(sweep_random *random, int64_t limit)
{
    return (int64_t)(sweep_random_bits(random) % (uint64_t)limit);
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

double sweep_decode_f16(uint32_t bits)
{
    const int exponent = (int)((bits >> 10) & 31);
    const uint32_t fraction = bits & 1023;
    const double sign = 1 - (double)((bits >> 14) & 2);
    if (exponent == 31)
        return fraction ? NAN : sign * INFINITY;
    if (exponent == 0)
        return sign * fraction * 0x1p-24;
    return sign * (1024 + fraction) * power_of_two(exponent - 25);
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
