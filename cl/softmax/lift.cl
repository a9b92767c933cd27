/* How softmax's gradient on a CPU avoids making subnormal numbers, each of which is very slow. */
#pragma once

#include "cl/rows/long_sum.cl"

/* Lifts the products of small weights clear of the subnormal numbers. */
#define LIFT (ON_CPU ? 0x1p63f : 1.0f)

/* x*y for floats or vectors, where a CPU gives 0 for a subnormal product. */
#if ON_CPU
#define QUICK_PRODUCT(x, y) ((fabs(((x) * LIFT) * ((y) * LIFT)) < 1 ? 0 : (x)) * (y))
#else
#define QUICK_PRODUCT(x, y) ((x) * (y))
#endif

/* Undoes the lift of a sum's terms. False if they may have overflowed, and must be added again with
 * a lift of 1. */
INLINE bool lower(long_sum *total, float lift)
{
    if (!ON_CPU || lift == 1)
        return true;
    total->sum *= 1 / LIFT;
    return isfinite(total->sum);
}
