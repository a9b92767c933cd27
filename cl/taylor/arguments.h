/* What the host and Taylor attention's kernels share. */
#ifndef PTL_CL_TAYLOR_ARGUMENTS_H
#define PTL_CL_TAYLOR_ARGUMENTS_H

#include "cl/runtime/arguments.h"

/* A strip is this many columns of v in one matrix of the batch. */
#define PTL_CL_STRIP_COLS 64

/* One round: some segments of the keys of some strips. In the work space, each strip has a state
 * for the sum so far and then one for each segment. A state is a row of the strip's columns for
 * each feature, and then the denominators. */
typedef struct ptl_cl_taylor {
    ptl_long first_group;
    ptl_cl_matrix q, k, v, out;
    ptl_cl_batch batch;
    ptl_long queries, keys, cols;
    ptl_long strips_across, first_strip, strips;
    ptl_long first_segment, segments;
    ptl_long first_query, query_tiles;
    int segment_keys;
    int width;
    int features; /* filled up with zeros to whole steps */
    int out_dtype;
    int is_causal;
    float scale;
} ptl_cl_taylor;

#endif
