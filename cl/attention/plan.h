/* From a problem to the kernels' arguments: its traits and its tiles. */
#ifndef PTL_CL_ATTENTION_PLAN_H
#define PTL_CL_ATTENTION_PLAN_H

#include "arguments.h"
#include "cl/runtime/device.h"
#include "config.h"

typedef struct ptl_cl_attention_pass {
    ptl_cl_attention arguments;
    int64_t tasks;
    int64_t round_tasks; /* whose partial results the work space holds at once */
    double task_steps;   /* at most */
    double task_cost;    /* see ptl_cl_launch */
} ptl_cl_attention_pass;

typedef struct ptl_cl_attention_plan {
    ptl_cl_attention_traits traits;
    ptl_cl_attention_config config;
    /* Backward only: the heads and sequences that a task sums over, which is then at least 1, and
     * the words of work space that come before the partial sums. */
    int64_t visits, reserved_words;
    /* The second is for long packed sequences, if there may be any. Otherwise it has no tasks. */
    ptl_cl_attention_pass passes[2];
    int64_t workspace_bytes;
} ptl_cl_attention_plan;

ptl_cl_heads ptl_cl_describe_heads(const ptl_matrix *x);

/* The elements of a row, up to 8, that one aligned access can move. */
int ptl_cl_vector_width_of(const ptl_matrix *x, int rows, int cols);

bool ptl_cl_rows_suit_tma(const ptl_matrix *x, int rows, int cols);

/* The work space that sequences.cl writes, in whole quads. */
static inline int64_t ptl_cl_sequence_words(bool is_packed, int64_t sequences)
{
    return is_packed ? (PTL_CL_SEQUENCE_TABLES * PTL_CL_TABLE_WORDS(sequences) + 3) / 4 * 4 : 0;
}

static inline cl_mem ptl_cl_handle_of(const ptl_matrix *x)
{
    return x->memory ? x->memory->handle : NULL;
}

ptl_cl_attention_traits ptl_cl_attention_traits_of(const ptl_attention *problem);

/* The arguments with their tiles, but with no splits. */
ptl_cl_attention ptl_cl_describe_attention(const ptl_attention *problem,
                                           const ptl_cl_attention_config *config);

#endif
