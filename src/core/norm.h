#ifndef PTL_NORM_H
#define PTL_NORM_H

#include "rows.h"

/* The inputs, all of out's width. The last two may be absent, and out may be the same view as x. */
enum { PTL_NORM_X, PTL_NORM_WEIGHT, PTL_NORM_BIAS };

typedef struct ptl_norm {
    ptl_rows rows;
    bool is_centred; /* a row's mean is taken off first, as in layer_norm */
    float eps;       /* finite, and not negative */
} ptl_norm;

#endif
