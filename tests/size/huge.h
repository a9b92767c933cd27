/* Every operation on tensors past 2^32 elements. The input repeats with a prime period, so the
 * device can fill it, any element's result is quick to work out, and an index that wraps shows. */
#ifndef TESTS_HUGE_H
#define TESTS_HUGE_H

#include <portile/portile.h>

enum { PERIOD = 1021, SHIFT = 64 };

/* Element `index` of the input: sixteenths from 0 to 2, exact in bf16. */
static inline double input_at(int64_t index)
{
    return (double)(index % PERIOD * (index % PERIOD) % PERIOD % 33) / 16;
}

typedef struct huge_run {
    portile_device *device;
    portile_buffer *input, *output; /* bf16 */
    int64_t elements;               /* a multiple of 2^15, a little short of both buffers */
    portile_tensor result;          /* set by the case: packed, at the start of `output` */
} huge_run;

typedef struct huge_case {
    const char *name;
    portile_status (*run)(huge_run *run);
    double (*expected)(const huge_run *run, int64_t index);
} huge_case;

/* Ends in one with no name. */
extern const huge_case huge_cases[];

#endif
