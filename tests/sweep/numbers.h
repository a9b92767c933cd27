/* Random values and type conversions for checking results. They share no code with the library.
 * What runs for every element is inline, or it would take longer than the operations. */
#ifndef SWEEP_NUMBERS_H
#define SWEEP_NUMBERS_H

#include <portile/portile.h>

#include <math.h>
#include <stdbool.h>
#include <string.h>

/* Any state is a good seed: `sweep_random random = {42};` */
typedef struct sweep_random {
    uint64_t state;
} sweep_random;

/* SplitMix64. */
static inline uint64_t sweep_random_bits(sweep_random *random)
{
    random->state += 0x9e3779b97f4a7c15u;
    uint64_t bits = random->state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

/* From 0 up to, but not including, `limit`, which must be positive. */
int64_t sweep_random_below(sweep_random *random, int64_t limit);

/* Close to a standard normal value: mean 0, variance 1, and never beyond 3.47. A sum of four
 * uniform values costs no logarithm. The odd scale fills all of an f32's bits. */
static inline double sweep_random_normal(sweep_random *random)
{
    const uint64_t bits = sweep_random_bits(random);
    const uint64_t sum =
        (bits & 0xffff) + ((bits >> 16) & 0xffff) + ((bits >> 32) & 0xffff) + (bits >> 48);
    return ((double)(int64_t)sum - 131069.5) * (1.7320508075688772 / 65536);
}

/* Fills a packed array with normal values, rounded to its type. */
void sweep_fill_normal(sweep_random *random, portile_dtype dtype, void *data, int64_t count);

/* Rounds to nearest, ties to even. Any NaN gives the positive quiet NaN with no payload. For
 * i32 and bool, the value must be a whole number that fits. */
uint32_t sweep_encode(portile_dtype dtype, double value);
double sweep_decode_f16(uint32_t bits);

static inline double sweep_decode(portile_dtype dtype, uint32_t bits)
{
    if (dtype == PORTILE_I32 || dtype == PORTILE_BOOL)
        return (int32_t)bits;
    uint32_t wide = dtype == PORTILE_BF16 ? bits << 16 : bits;
    if (dtype == PORTILE_F16) {
        const uint32_t exponent = (bits >> 10) & 31;
        if (exponent == 0 || exponent == 31)
            return sweep_decode_f16(bits);
        wide = (bits & 0x8000) << 16 | (((bits & 0x7fff) << 13) + ((127 - 15) << 23));
    }
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

/* Element `index` of a packed array, as its bits or as its value. */
static inline uint32_t sweep_load_bits(portile_dtype dtype, const void *data, int64_t index)
{
    if (dtype == PORTILE_BOOL)
        return ((const uint8_t *)data)[index];
    if (dtype == PORTILE_F16 || dtype == PORTILE_BF16)
        return ((const uint16_t *)data)[index];
    uint32_t bits;
    memcpy(&bits, (const float *)data + index, sizeof bits);
    return bits;
}

static inline void sweep_store_bits(portile_dtype dtype, void *data, int64_t index, uint32_t bits)
{
    if (dtype == PORTILE_F32 || dtype == PORTILE_I32)
        memcpy((float *)data + index, &bits, sizeof bits);
    else if (dtype == PORTILE_BOOL)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else
        ((uint16_t *)data)[index] = (uint16_t)bits;
}

static inline double sweep_load(portile_dtype dtype, const void *data, int64_t index)
{
    return sweep_decode(dtype, sweep_load_bits(dtype, data, index));
}

/* As sweep_encode(), for f16 or bf16. A value in f16's normal range needs only its bits rounded. */
static inline uint32_t sweep_encode_16(portile_dtype dtype, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t magnitude = bits & INT64_MAX;
    if ((magnitude >> 52) - (1023 - 14) > 14 + 15)
        return sweep_encode(dtype, value);
    const int dropped = dtype == PORTILE_F16 ? 52 - 10 : 52 - 7;
    const uint64_t rebiased =
        magnitude - ((uint64_t)(dtype == PORTILE_F16 ? 1023 - 15 : 1023 - 127) << 52);
    const uint64_t nearly_half = (UINT64_C(1) << (dropped - 1)) - 1 + ((rebiased >> dropped) & 1);
    return (uint32_t)((bits >> 63) << 15 | (rebiased + nearly_half) >> dropped);
}

static inline void sweep_store(portile_dtype dtype, void *data, int64_t index, double value)
{
    if (dtype == PORTILE_F16 || dtype == PORTILE_BF16)
        ((uint16_t *)data)[index] = (uint16_t)sweep_encode_16(dtype, value);
    else if (dtype == PORTILE_F32 && !isnan(value))
        ((float *)data)[index] = (float)value;
    else
        sweep_store_bits(dtype, data, index, sweep_encode(dtype, value));
}

/* The most that rounding a value of this size to the type can move it. */
double sweep_rounding_error(portile_dtype dtype, double magnitude);

/* Whether `actual` may be the rounding of a value within `slack` of `expected`. With no slack it
 * must be the nearest. NaN matches only NaN. */
bool sweep_is_close(portile_dtype dtype, double actual, double expected, double slack);

#endif
