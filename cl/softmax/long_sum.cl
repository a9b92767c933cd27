#pragma once

#include "cl/softmax/subnormals.cl"

/* A sum that keeps what rounding drops, as it may have any number of parts. */
typedef struct long_sum {
    float sum, excess;
} long_sum;

INLINE void add_to(long_sum *total, piece parts)
{
#if WIDTH == 4
    const float part = (parts.x + parts.y) + (parts.z + parts.w) - total->excess;
#else
    const float part = parts - total->excess;
#endif
    const float sum = total->sum + part;
    total->excess = isfinite(sum) ? (sum - total->sum) - part : 0;
    total->sum = sum;
}

/* Undoes the lift of a sum's terms. False if they may have overflowed, and must be added again with
 * a lift of 1. */
INLINE bool lower(long_sum *total, float lift)
{
    if (!ON_CPU || lift == 1)
        return true;
    total->sum *= 1 / LIFT;
    return isfinite(total->sum);
}
