/* The backward pass's main loop: one block of rows through some of its keys, a tile at a time. */
#ifndef PTL_CPU_ATTENTION_GRADIENT_BLOCK_H
#define PTL_CPU_ATTENTION_GRADIENT_BLOCK_H

#include "cpu/attention/keys.h"

/* The parts of a worker's share of the work space, as offsets in floats. */
typedef struct ptl_cpu_gradient_share {
    struct {
        int64_t panels, rows, keys, staged, factors;
    } sides[PTL_CPU_SIDES];
    int64_t row_sums, lses, deltas;
    int64_t transposed_keys, scratch, bias_rows, bias, loose_rows;
    int64_t floats;
} ptl_cpu_gradient_share;

/* What decides the order of the sums, beside the blocks of rows. */
typedef struct ptl_cpu_gradient_method {
    const ptl_attention_backward *problem;
    const ptl_cpu_unit *unit;
    const ptl_cpu_attention_form *forward;
    const ptl_cpu_gradient_form *form;
    int span; /* no tile has keys on both sides of a multiple of this */
} ptl_cpu_gradient_method;

ptl_cpu_gradient_share ptl_cpu_lay_out_gradient_share(const ptl_cpu_gradient_method *method,
                                                      int block_rows);

typedef struct ptl_cpu_gradient_worker {
    const ptl_cpu_gradient_method *method;
    const ptl_cpu_gradient_share *share;
    float *workspace; /* the start of its share */
} ptl_cpu_gradient_worker;

/* The floats from one key's sums to the next. */
static inline int64_t ptl_cpu_key_sum_floats(int width)
{
    return ptl_cpu_padded_width((width + PTL_CPU_MAX_LANES - 1) & -PTL_CPU_MAX_LANES);
}

/* The keys to go through, and the sums to add to. */
typedef struct ptl_cpu_gradient_goal {
    int first_key, end_key;         /* in the sequence */
    float *key_sums[PTL_CPU_SIDES]; /* for d_k and d_v, from the first key; either may be NULL */
    bool has_row_sums;
} ptl_cpu_gradient_goal;

void ptl_cpu_add_gradients(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block,
                           const ptl_cpu_gradient_goal *goal);

/* The worker's row sums are for d_q, and are multiplied by `alpha` as they are written. */
void ptl_cpu_clear_row_sums(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block);
void ptl_cpu_write_row_sums(const ptl_cpu_gradient_worker *worker, const ptl_cpu_row_block *block,
                            float alpha);

#endif
