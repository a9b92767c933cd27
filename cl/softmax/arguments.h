/* What the host and softmax's kernels share. */
#ifndef PTL_CL_SOFTMAX_ARGUMENTS_H
#define PTL_CL_SOFTMAX_ARGUMENTS_H

#include "cl/runtime/arguments.h"

/* A few long rows are cut into slices, and take two launches. */
#define PTL_CL_WHOLE_ROWS 0
#define PTL_CL_SUM_SLICES 1
#define PTL_CL_FINISH_SLICES 2

/* Short rows go through local memory in aligned chunks of this size. */
#define PTL_CL_STAGED_CHUNK_BYTES 16

typedef struct ptl_cl_softmax {
    ptl_long first_group;
    ptl_cl_matrix a, gradient, out, relative;
    ptl_cl_batch batch;
    ptl_long rows, cols, extent, query_offset;
    ptl_long teams, slice_cols;         /* dense */
    ptl_long jobs, lines, layout_heads; /* sparse: see tables.h */
    int team_shift, slices, phase;      /* dense */
    int staged_rows;                    /* of a work-group */
    int block_shift;
    int is_causal, zeros_masked_rows;
    float scale;
} ptl_cl_softmax;

/* The kernels for a shared d_rel_logits take any work-group of 2^n items, up to this. */
#define PTL_CL_RELATIVE_ITEMS 128

/* The rows that a work-item loads together for a shared d_rel_logits. It divides every block. */
#define PTL_CL_RELATIVE_RUN 8

/* One round of the sums for a shared d_rel_logits: some columns of some targets, over some of their
 * sharers. src/core/problem.h explains those words. A sharer's number counts its rows fastest, then
 * any merged heads, then the `shared` batch. */
typedef struct ptl_cl_relative_sums {
    ptl_long first_group;
    ptl_cl_matrix a, gradient, relative;     /* with their strides along `own` */
    ptl_cl_matrix shared_a, shared_gradient; /* with those along `shared`, and no offset */
    ptl_cl_batch own, shared;
    ptl_long rows, cols, extent, query_offset;
    ptl_long first_target, targets, first_sharer, sharers, first_col, window_cols;
    ptl_long first_shared, shared_count; /* the part of that batch which has those sharers */
    ptl_long first_mean;                 /* in the work space, after the slices' sums */
    ptl_long lines, blocks, layout_heads, merged_heads; /* see diagonals.h */
    int block_shift, team_shift;
    int cell;   /* neighbouring columns that walk the same rows of a dense matrix */
    int slices; /* of the sharers */
    int phase;  /* PTL_CL_WHOLE_ROWS if one slice and one round have them all */
    int is_causal;
    int relative_dtype;
    int unused;
} ptl_cl_relative_sums;

#endif
