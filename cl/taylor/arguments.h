/* What the host and Taylor attention's kernels share. */
#ifndef PTL_CL_TAYLOR_ARGUMENTS_H
#define PTL_CL_TAYLOR_ARGUMENTS_H

#include "cl/tile/arguments.h"

/* A program's role. */
#define PTL_CL_SUM 0              /* sum.cl: the keys' states */
#define PTL_CL_ANSWER 1           /* answer.cl: the forward result */
#define PTL_CL_WEIGH 2            /* weigh.cl or query_gradients.cl: the queries' weights */
#define PTL_CL_VALUE_GRADIENTS 3  /* answer.cl: d_v */
#define PTL_CL_FACTOR_GRADIENTS 4 /* factor_gradients.cl: d_q or d_k */
#define PTL_CL_SUM_QUERIES 5      /* sum.cl: the queries' states */

/* A strip is this many columns of the values. */
#define PTL_CL_STRIP_COLS 64

/* A state in the work space has each strip's rows, then the last column, and then each strip's
 * counts. The first two are not 0 if it has any token, and if a doubtful one was left out. Those of
 * the marks in taylor_marks.h follow. features.cl orders the rows. */
#define PTL_CL_STRIP_COUNTS 8
#define PTL_CL_FIRST_MARK 4
#define PTL_CL_STATE_FLOATS(features, strips)          \
    ((features) * (PTL_CL_STRIP_COLS * (strips) + 1) + \
     ((PTL_CL_STRIP_COUNTS * (strips) + 31) & -32))

/* In scan.cl, the most work-items of a group, and the slots that each holds. */
#define PTL_CL_SCAN_ITEMS 256
#define PTL_CL_SCANNED_SLOTS 8

/* When sum.cl looks for marks: see marks.cl. */
#define PTL_CL_MARKS_NEVER 0
#define PTL_CL_MARKS_BY_SAMPLE 1
#define PTL_CL_MARKS_ALWAYS 2

/* Where tokens get their weights from: see tokens.cl. */
#define PTL_CL_UNWEIGHED 0
#define PTL_CL_BY_MASK 1
#define PTL_CL_BY_WORKSPACE 2

/* What stands for earlier keys. */
#define PTL_CL_NO_STATE 0
#define PTL_CL_TAYLOR_STATE 1
#define PTL_CL_PAIRS_STATE 2 /* the gradient of k_cross_mm's result */

/* The keys with v, or the queries with d_out. Their scale is `power`, which is exact, times
 * `mantissa`, which may be far below 1. */
typedef struct ptl_cl_tokens {
    ptl_cl_matrix factors, values, mask;
    ptl_long count;
    ptl_long sharers; /* matrices for each matrix of keys */
    float power, mantissa;
    int weighing, unused;
} ptl_cl_tokens;

/* One round, of some matrices of keys. The `terms` are summed into states, and the `rows` get the
 * results. Each segment of each sharer's terms has a slot. In the work space, a matrix has the sum
 * so far, a copy of the incoming state if there is one, and then the round's slots.
 *
 * One group sums a run of slots. The first gets the whole run's sum, and is the only one that
 * scan.cl sees. Each other gets the sum of those before it in the run. */
typedef struct ptl_cl_taylor {
    ptl_long first_group;
    ptl_cl_tokens rows, terms;
    ptl_cl_matrix out; /* for scan.cl, the caller's state */
    ptl_cl_batch batch;
    ptl_long sharers;
    ptl_long first_matrix, matrices;
    ptl_long first_slot, slots, runs, segments;
    ptl_long first_row, row_tiles; /* the latter for scan.cl: the groups of a state */
    ptl_long cols, last_col;       /* the latter of the caller's state, from its offset */
    ptl_long states_offset, state_floats, matrix_floats;
    int width, features, strips, segment_tokens;
    int out_dtype, incoming, marking;
    int trusted_gain;  /* see ptl_taylor_sizes */
    int run_slots;     /* a power of two; 1 if the states are split */
    int team;          /* for scan.cl; a power of two */
    int splits_states; /* the rows' kernels read a strip's quads as store_two_parts() takes them */
    int is_causal, is_reversed; /* the latter: a row sees the later terms */
    int is_direct;              /* rows take all terms directly */
    int is_never_careful;       /* a doubtful row is NaN */
    int exports, exports_last_col;
    float most_cancellation, largest_row_squares, largest_term_squares, trace;
    int padding;
} ptl_cl_taylor;

#define PTL_CL_WIDEST 256
#define PTL_CL_DECODING_ITEMS 256
#define PTL_CL_DECODED_QUERIES 8 /* of all the sharers together */

typedef struct ptl_cl_decoding {
    ptl_long first_group;
    ptl_cl_matrix q, k, v, mask, state, out;
    ptl_cl_batch batch;
    int sharers, queries, keys, width, cols;
    int dtype, out_dtype, has_mask, trusted_gain;
    float scale, most_cancellation, largest_squares, trace;
    int padding;
} ptl_cl_decoding;

#endif
