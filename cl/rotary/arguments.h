/* What the host and rotary's kernels share. The kind's flag says that pairs are interleaved. */
#ifndef PTL_CL_ROTARY_ARGUMENTS_H
#define PTL_CL_ROTARY_ARGUMENTS_H

#include "cl/rows/arguments.h"

#ifdef __OPENCL_C_VERSION__
#define X 0
#define COS 1
#define SIN 2
#endif

/* The teams' columns count the pairs, and then the values that are only copied. */
typedef struct ptl_cl_rotary {
    ptl_cl_rows rows;
    ptl_long pairs;
} ptl_cl_rotary;

#endif
