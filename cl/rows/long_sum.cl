#pragma once

#include "cl/tile/elements.cl"

/* A sum that keeps what rounding drops, as it may have any number of parts. */
typedef struct long_sum {
    float sum, excess;
} long_sum;

INLINE void add_part(long_sum *total, float part)
{
    part -= total->excess;
    const float sum = total->sum + part;
    total->excess = isfinite(sum) ? (sum - total->sum) - part : 0;
    total->sum = sum;
}
