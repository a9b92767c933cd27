#pragma once

#include "cl/rows/pieces.cl"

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
