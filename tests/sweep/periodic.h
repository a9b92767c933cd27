/* The input of the test of huge tensors. It repeats with a prime period, so that the device can
 * fill it, a sum over billions of elements is quick to work out, and an index that wraps shows. */
#ifndef SWEEP_PERIODIC_H
#define SWEEP_PERIODIC_H

#include <stdint.h>

/* An example's `shifted` tensor starts SHIFT elements in, and the others at 0. */
enum { PERIOD = 1021, SHIFT = 64 };

/* Sixteenths from 0 to 2, which are exact in bf16. */
static inline double periodic_at(int64_t index)
{
    return (double)(index % PERIOD * (index % PERIOD) % PERIOD % 33) / 16;
}

/* How many of 0 to count - 1 leave this remainder. */
static inline double periodic_repeats(int64_t count, int remainder)
{
    const int64_t whole = count / PERIOD;
    return (double)(whole + (remainder < count % PERIOD));
}

#endif
