/* Softmax writes 0 in place of a subnormal number, which would slow a CPU's next product many
 * times over. A GPU drops them from its results, and a CPU avoids making them (lift.cl). The
 * compiler's option can't do this for us: it is only a hint, and it flushes inputs and partial
 * results too, which the gradient's bound on error doesn't allow. */
#pragma once

#include "cl/rows/pieces.cl"
#include "cl/softmax/arguments.h"

#if USES_PTX
/* Takes a subnormal factor as 0 too. */
INLINE piece product_ftz(piece x, float y)
{
#if WIDTH == 4
    return (piece)(multiply_ftz(x.x, y), multiply_ftz(x.y, y), multiply_ftz(x.z, y),
                   multiply_ftz(x.w, y));
#else
    return multiply_ftz(x, y);
#endif
}
#endif

/* For a result of that type. Rounding to f16 drops them anyway. */
INLINE piece flushed(int dtype, piece x)
{
    if (dtype == PTL_CL_F16)
        return x;
#if USES_PTX
    return product_ftz(x, 1);
#else
    return fabs(x) < FLT_MIN ? (piece)0 : x;
#endif
}

/* x*factor as a result of that type. `are_fractions` says that a subnormal x or factor would give
 * a subnormal product. */
INLINE piece scaled(int dtype, piece x, float factor, bool are_fractions)
{
#if USES_PTX
    if (are_fractions && dtype != PTL_CL_F16)
        return product_ftz(x, factor);
#endif
    return flushed(dtype, x * factor);
}
