/* What the norms' kernels share. They find a row's terms in three passes, or two if not centred:
 *
 * 1. The largest magnitude gives a power of two that scales the row, so that no square overflows,
 *    and none underflows that matters.
 * 2. The mean is found from the distances to the row's first value, and rounded to a centre.
 * 3. The distances from that centre and their squares are summed. No value is much nearer to the
 *    mean than the centre is, so little cancels in the variance, however large the mean. */
#pragma once

#include "cl/norm/arguments.h"
#include "cl/tile/elements.cl"

#define X 0
#define WEIGHT 1
#define BIAS 2

/* The power of two that brings a row's largest magnitude near 1, as far as a normal f32 can, and
 * keeps its scaled eps in range. */
INLINE float scale_for(const ptl_cl_norm *p, float largest)
{
    const int exponent = as_int(fmax(largest, p->root_of_eps)) >> 23 & 255;
    return exponent == 255 ? 1 : as_float(max(254 - exponent, 1) << 23);
}

/* What the scaled distances from the mean are multiplied by. The mean lies `rest` beyond the centre
 * that `squares` was summed about. */
INLINE float factor_for(const ptl_cl_norm *p, float scale, float squares, float rest)
{
    /* A row of equal values gives 0, even where scaling would make its eps vanish. */
    const float eps = p->eps > 0 ? fmax(p->eps * scale * scale, FLT_MIN) : 0;
    return rsqrt(squares * p->per_col - rest * rest + eps);
}
