/* What the host and take.cl share. */
#ifndef PTL_CL_TAKE_ARGUMENTS_H
#define PTL_CL_TAKE_ARGUMENTS_H

#include "cl/rows/arguments.h"

typedef struct ptl_cl_take {
    ptl_cl_rows rows;
    ptl_long entries, entry_bytes;
    int nan_bits; /* a word of them */
    int unused;
} ptl_cl_take;

#endif
