#ifndef PTL_ROTARY_H
#define PTL_ROTARY_H

#include "rows.h"

/* The inputs. x has out's width, and may be the same view. The others have `pairs` columns. */
enum { PTL_ROTARY_X, PTL_ROTARY_COS, PTL_ROTARY_SIN };

/* The columns beyond the pairs are copied. */
typedef struct ptl_rotary {
    ptl_rows rows;
    int64_t pairs;
    bool is_interleaved;
} ptl_rotary;

#endif
