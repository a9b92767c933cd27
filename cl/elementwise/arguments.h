/* What the host and elementwise.cl share. */
#ifndef PTL_CL_ELEMENTWISE_ARGUMENTS_H
#define PTL_CL_ELEMENTWISE_ARGUMENTS_H

#include "cl/runtime/arguments.h"

typedef struct ptl_cl_array {
    ptl_long offset;
    ptl_long down_stride, across_stride;
    ptl_long plane_strides[PTL_CL_BATCH_RANK]; /* fastest axis first */
    int dtype;
    int quad_axis; /* the axis along which four elements make one aligned access */
} ptl_cl_array;

/* The values of ptl_elementwise_kind. */
#define PTL_CL_COPY 0
#define PTL_CL_ADD 1
#define PTL_CL_MUL 2

#define PTL_CL_NO_QUADS 0
#define PTL_CL_QUADS_ACROSS 1
#define PTL_CL_QUADS_DOWN 2

/* A stack of planes. A work-item covers 4 rows by 4*run columns of one, and a patch of
 * neighbouring work-items covers a rectangle. */
typedef struct ptl_cl_elementwise {
    ptl_cl_array a, b, out;
    ptl_long rows, cols;
    ptl_long last_row_cols; /* fewer where one long line was folded into rows */
    ptl_long plane_shape[PTL_CL_BATCH_RANK];
    ptl_long first_patch, end_patch, patches_down, patches_across;
    int plane_rank;
    int patch_shift, patch_width_shift; /* log2 of a patch's work-items, and of those across it */
    int run;
    int kind;
    int has_b;
    float number;    /* which otherwise stands for b */
    int moves_bytes; /* the elements are bools */
} ptl_cl_elementwise;

#endif
