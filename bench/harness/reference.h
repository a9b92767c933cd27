/* Exact values of a job's result, in f64, straight from the pools. */
#ifndef BENCH_REFERENCE_H
#define BENCH_REFERENCE_H

#include "bench/peers/implementation.h"

/* No longer than the smallest block, so that a run never straddles two. */
enum { RUN_LENGTH = 16 };

/* Neighbouring elements in one stored row of the result, from a multiple of RUN_LENGTH. */
typedef struct output_run {
    int64_t row; /* counted through all the leading axes */
    int64_t column;
    int length;
} output_run;

typedef struct exact_values {
    double value[RUN_LENGTH];
    double magnitude[RUN_LENGTH]; /* the sum of the products' absolute values */
    double slack[RUN_LENGTH];     /* the error allowed for steps other than a product */
} exact_values;

/* The length of the result's last axis. */
int64_t reference_row_length(const job *current);

exact_values reference_compute(const job *current, int64_t set, output_run run);
/* Its part for softmax and layers. */
exact_values reference_compute_attention(const job *current, int64_t set, output_run run);

#endif
