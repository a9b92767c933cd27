/* What the host and the kernels of fused attention share. src/core/attention.h has the meanings. */
#ifndef PTL_CL_ATTENTION_ARGUMENTS_H
#define PTL_CL_ATTENTION_ARGUMENTS_H

#include "cl/tile/arguments.h"

/* What becomes of q.k before the softmax. With the first, the scale joins the exponent's factor. */
#define PTL_CL_RAW_LOGITS 0
#define PTL_CL_SCALED_LOGITS 1
#define PTL_CL_CAPPED_LOGITS 2

/* The terms that fma_loop.cl holds in local memory at once, and the padding of their lines. */
#define PTL_CL_SLAB_TERMS 16
#define PTL_CL_SLAB_PADDING 4

/* Keeps the rows of k and v in cpu_loop.cl from competing for the same cache sets. */
#define PTL_CL_CPU_LINE_PADDING 16

/* A row of a split's partial result: its columns, its largest logit, its sum, and padding. */
#define PTL_CL_PARTIAL_FLOATS(tile_cols) ((tile_cols) + 4)

typedef struct ptl_cl_heads {
    ptl_long offset, batch_stride, head_stride, row_stride, col_stride;
} ptl_cl_heads;

/* Or a column of a table. A stride may be 0, so `exists` tells whether there is one. */
typedef struct ptl_cl_vector {
    ptl_long offset, stride, exists;
} ptl_cl_vector;

/* A "pack" is the heads that share a tile. A "unit" is one pack of one batch index. */
typedef struct ptl_cl_attention {
    ptl_cl_heads q, k, v, out, lse, mask;
    ptl_cl_vector sinks, key_lengths, query_starts, key_starts, page_table;
    ptl_long page_stride; /* along a row of page_table */
    ptl_long pages, group;
    ptl_long pack_group, group_packs; /* so many heads make so many packs; the last may be short */
    ptl_long packs, units, section_units;
    ptl_long first_task, first_group; /* of the round, and of the launch within the round */
    ptl_long partials_offset;         /* in the work space, in words */
    int queries, keys, width, cols;
    int packed_sequences, page_size;
    /* If short_keys isn't 0, the packed sequences with more keys have a pass of their own. */
    int short_keys, takes_long;
    int lowest, highest;
    int pack_heads, tile_tokens, tiles; /* tiles of one unit */
    int step_keys, tile_cols, col_parts;
    int splits,
        split_steps;   /* a tile has up to `splits`, one for each `split_steps` of its steps */
    int combined_rows; /* by one work-group */
    int block, lines, layout_heads; /* the block is 0 if there is no layout */
    int out_dtype, sinks_dtype, has_lse;
    int launch_tasks, map_slot; /* Hopper only */
    float scale, softcap;
    int mask_vector_width;
} ptl_cl_attention;

/* The rows that any tile has, which in decoding are fewer than it has room for. */
#define PTL_CL_MOST_ROWS(p) \
    (((p)->queries < (p)->tile_tokens ? (p)->queries : (p)->tile_tokens) * (p)->pack_heads)

/* Of ATTENTION_PARAMETERS. The work space is the last. */
#define PTL_CL_ATTENTION_BUFFERS 13

/* With packed sequences, the work space starts with the tables of sequences.cl. */
#define PTL_CL_QUERY_BOUNDS 0
#define PTL_CL_KEY_BOUNDS 1
#define PTL_CL_FIRST_PLACES 2
#define PTL_CL_SEQUENCE_TABLES 3
#define PTL_CL_TABLE_WORDS(sequences) ((sequences) + 3)

typedef struct ptl_cl_merge {
    ptl_cl_matrix out_a, lse_a, out_b, lse_b, out, lse;
    ptl_cl_batch batch;
    ptl_long rows, all_rows, cols, first_group;
    int a_dtype, b_dtype, out_dtype, has_lse;
    int row_items, padding;
} ptl_cl_merge;

#endif
