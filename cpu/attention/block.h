/* The main loop: one block of rows through its keys, a tile at a time. */
#ifndef PTL_CPU_ATTENTION_BLOCK_H
#define PTL_CPU_ATTENTION_BLOCK_H

#include "cpu/attention/keys.h"

/* The parts of a worker's share of the work space, as offsets in floats. */
typedef struct ptl_cpu_attention_share {
    int64_t queries, acc, bases, sums, totals;            /* for the block */
    int64_t keys, values;                                 /* for the tile */
    int64_t scores, weights, bias_rows, bias, loose_rows; /* for a panel */
    int64_t staged_k, staged_v, kinds;                    /* seldom used */
    int64_t floats;
} ptl_cpu_attention_share;

ptl_cpu_attention_share ptl_cpu_lay_out_share(const ptl_attention *problem, int block_rows);

typedef struct ptl_cpu_attention_worker {
    const ptl_cpu_unit *unit;
    const ptl_cpu_attention_share *share;
    float *workspace; /* the start of its share */
} ptl_cpu_attention_worker;

/* The form for a block of that many rows. `is_forced` prefers the matrix unit at any size. */
const ptl_cpu_attention_form *ptl_cpu_attention_form_for(const ptl_attention *problem,
                                                         const ptl_cpu_unit *unit, int64_t rows,
                                                         bool is_forced);

/* Leaves the rows' states in `states`, or if that is NULL writes their results. */
void ptl_cpu_attend(const ptl_cpu_attention_worker *worker, const ptl_cpu_attention_form *form,
                    ptl_cpu_key_walk *walk, float *states);

#endif
