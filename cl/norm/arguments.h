/* What the host and the norms' kernels share. The kind's flag says that rows are centred. */
#ifndef PTL_CL_NORM_ARGUMENTS_H
#define PTL_CL_NORM_ARGUMENTS_H

#include "cl/rows/arguments.h"

/* The values of a row that a work-item holds. */
#define PTL_CL_NORM_ELEMENTS(width) ((width) > 1 ? 32 : 8)

/* A few long rows are cut into slices, and take a launch for each pass. */
#define PTL_CL_ALL_PASSES 0
#define PTL_CL_FIND_LARGEST 1
#define PTL_CL_FIND_MEAN 2
#define PTL_CL_FIND_SPREAD 3
#define PTL_CL_NORMALISE 4

/* The floats that a slice leaves in the work space for later launches. */
#define PTL_CL_NORM_PARTIALS 5

typedef struct ptl_cl_norm {
    ptl_cl_rows rows;
    int pieces; /* the most that an item has of a segment */
    int pass;
    float eps, root_of_eps;
    float per_col; /* 1/cols */
    int unused;
} ptl_cl_norm;

#endif
