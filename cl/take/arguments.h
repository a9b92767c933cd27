/* What the host and take's kernels share. */
#ifndef PTL_CL_TAKE_ARGUMENTS_H
#define PTL_CL_TAKE_ARGUMENTS_H

#include "cl/rows/arguments.h"

#ifdef __OPENCL_C_VERSION__
#define TABLE 0
#define INDICES 1
#endif

typedef struct ptl_cl_take {
    ptl_cl_rows rows;
    ptl_long entries, entry_stride;
    int nan_bits; /* a word of them */
    int unused;
} ptl_cl_take;

#endif
