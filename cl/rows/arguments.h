/* What the host and the kernels of every operation on rows share. */
#ifndef PTL_CL_ROWS_ARGUMENTS_H
#define PTL_CL_ROWS_ARGUMENTS_H

#include "cl/runtime/arguments.h"

/* The tensors have the places that they have in a ptl_rows. */
#define PTL_CL_ROWS_OUT 3

/* A kernel's "kind" has two bits for each tensor's float type, or 0, and then a flag of its own. */
#define PTL_CL_KIND_TYPE(kind, tensor) ((kind) >> 2 * (tensor) & 3)
#define PTL_CL_KIND_FLAG 256

/* The rows whose loads a work-item on a GPU has in flight together, where they need no sums. */
#define PTL_CL_ROWS_IN_FLIGHT 4

/* A team of 2^team_shift neighbouring work-items takes a slice of the columns of a band of rows. */
typedef struct ptl_cl_rows {
    ptl_long first_group;
    ptl_cl_matrix tensors[PTL_CL_ROWS_OUT + 1];
    ptl_cl_batch batch;
    ptl_long rows, cols;
    ptl_long teams, bands, slices, slice_cols; /* the bands of one matrix, the slices of one band */
    int team_shift, band_rows;
    int kind;
    int dtypes[PTL_CL_ROWS_OUT + 1]; /* the kind's, as Oclgrind miscompiles a choice by two bits */
    int unused;
} ptl_cl_rows;

#endif
