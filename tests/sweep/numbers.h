/* Random values and type conversions for checking results. They share no code with the library. */
#ifndef SWEEP_NUMBERS_H
#define SWEEP_NUMBERS_H

#include <portile/portile.h>

#include <stdbool.h>

/* Any state is a good seed: `sweep_random random = {42};` */
typedef struct sweep_random {
    uint64_t state;
} sweep_random;

uint64_t sweep_random_bits(sweep_random *random);
/* From 0 up to, but not including, `limit`, which must be positive. */
int64_t sweep_random_below(sweep_random *random, int64_t limit);
/* Close to a standard normal value: mean 0, variance 1, and never beyond 3.47. */
double sweep_random_normal(sweep_random *random);

/* Fills a packed array with normal values, rounded to its type. */
void sweep_fill_normal(sweep_random *random, portile_dtype dtype, void *data, int64_t count);

/* Rounds to nearest, ties to even. Any NaN gives the positive quiet NaN with no payload. For
 * i32 and bool, the value must be a whole number that fits. */
uint32_t sweep_encode(portile_dtype dtype, double value);
double sweep_decode(portile_dtype dtype, uint32_t bits);

/* Element `index` of a packed array, as its bits or as its value. */
uint32_t sweep_load_bits(portile_dtype dtype, const void *data, int64_t index);
void sweep_store_bits(portile_dtype dtype, void *data, int64_t index, uint32_t bits);
double sweep_load(portile_dtype dtype, const void *data, int64_t index);
void sweep_store(portile_dtype dtype, void *data, int64_t index, double value);

/* The most that rounding a value of this size to the type can move it. */
double sweep_rounding_error(portile_dtype dtype, double magnitude);

/* Whether `actual` may be the rounding of a value within `slack` of `expected`. With no slack it
 * must be the nearest. NaN matches only NaN. */
bool sweep_is_close(portile_dtype dtype, double actual, double expected, double slack);

#endif
