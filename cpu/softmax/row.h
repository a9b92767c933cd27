/* Softmax and its gradient on one row. */
#ifndef PTL_CPU_SOFTMAX_ROW_H
#define PTL_CPU_SOFTMAX_ROW_H

#include "cpu/units/unit.h"

enum {
    PTL_CPU_SOFTMAX_SEGMENT = 16384, /* a multiple of every block */
    /* The extra line keeps a worker's two buffers in different cache sets. */
    PTL_CPU_SOFTMAX_BUFFER = PTL_CPU_SOFTMAX_SEGMENT + PTL_CPU_LINE_FLOATS,
};

/* Running sums for the columns `first` up to `end` of a shared row of d_rel_logits. */
typedef struct ptl_cpu_window {
    double *sums;
    int64_t first, end;
} ptl_cpu_window;

/* A row's entries are its stored ones, end to end. Those that the mask leaves come first. */
typedef struct ptl_cpu_softmax_row {
    const ptl_softmax *problem;
    const ptl_cpu_unit *unit;
    float *values, *others; /* the worker's buffers */
    /* If d_rel_logits is shared. Only its last window writes d_a, which may be an input. */
    const ptl_cpu_window *window;

    /* The functions below set the rest. */
    int64_t a_offset, gradient_offset, out_offset, relative_offset; /* of its matrices */
    int64_t batch, number;
    int64_t entries, live_entries;
    const ptl_block *blocks; /* NULL if dense */
    int block;
} ptl_cpu_softmax_row;

/* Moves to the matrix with that number in the batch. */
void ptl_cpu_softmax_enter(ptl_cpu_softmax_row *r, int64_t batch);

/* Runs one row of that matrix. */
void ptl_cpu_softmax_run_row(ptl_cpu_softmax_row *r, int64_t number);

#endif
