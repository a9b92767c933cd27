/* What the host and the kernels of attention's backward pass share.
 *
 * No sum is shared between work-groups, so the pass has two sides. One holds a tile of queries and
 * steps through their keys, for d_q. The other holds a tile of keys and steps through the queries
 * that see them, for d_k and d_v. That is the first with its operands exchanged, so both use the
 * forward pass's arguments and iterator, whose "queries" are the held rows:
 *
 *                  q   partner   k   v       out   second
 *     for queries  q   d_out     k   v       d_q
 *     for keys     k   v         q   d_out   d_k   d_v
 */
#ifndef PTL_CL_ATTENTION_BACKWARD_ARGUMENTS_H
#define PTL_CL_ATTENTION_BACKWARD_ARGUMENTS_H

#include "cl/attention/arguments.h"

typedef struct ptl_cl_gradients {
    /* For keys, the tables of starts are exchanged too, but key_lengths still limits the keys. */
    ptl_cl_attention side;
    ptl_cl_heads partner, second;
    ptl_cl_heads statistics; /* in the work space, counting pairs of floats */
    /* A task visits each of so many sequences and heads that share its rows. */
    ptl_long sharing_sequences, sharing_heads;
    int first_layout_head;
    int sums_sequences;
    int value_cols; /* dv; side.width is d */
    int has_first, has_second, padding;
} ptl_cl_gradients;

#define PTL_CL_GRADIENT_BUFFERS 12

/* For each query: -lse, in the units of its exponent, and d_out.out - d_lse. */
typedef struct ptl_cl_statistics {
    ptl_cl_heads out, d_out, lse, d_lse, statistics;
    ptl_long heads, queries, all_rows, first_group;
    int cols, row_items;
    int out_dtype, d_out_dtype, is_aligned, has_d_lse;
    float lse_factor;
    int padding;
} ptl_cl_statistics;

#endif
