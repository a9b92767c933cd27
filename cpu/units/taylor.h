/* A unit's kernels for Taylor attention, beside its micro-kernel. See cpu/taylor/work.h. */
#ifndef PTL_CPU_UNITS_TAYLOR_H
#define PTL_CPU_UNITS_TAYLOR_H

#include <stdint.h>

/* Some tokens of a block, one to a row, against a panel's nr lanes. With s = scale*score, the
 * weight is w = 1 + s + s*s/2, and its slope t = 1 + s. A lane sees the rows whose rank is at most
 * its own, and gets exact zeros from the others. */
typedef struct ptl_cpu_taylor_scores {
    float *scores;
    float *products; /* backward: u, of the row's values and the lane's */
    int rows;
    const float *row_weights, *ranks, *lane_ranks;
    float scale;
} ptl_cpu_taylor_scores;

/* The features that multiply one factor by `count` consecutive others. */
typedef struct ptl_cpu_taylor_run {
    int factor, first_other, count;
} ptl_cpu_taylor_run;

typedef struct ptl_cpu_taylor_kernels {
    /* Scores become w. */
    void (*weigh)(const ptl_cpu_taylor_scores *scores);
    /* Scores become t and products t*u. Adds each lane's sum of w, and of w*u. */
    void (*weigh_for_queries)(const ptl_cpu_taylor_scores *scores, float *weights, float *products);
    /* Scores become w and products t*u, both times their row's weight. */
    void (*weigh_for_keys)(const ptl_cpu_taylor_scores *scores);
    /* Adds to the gradients of a panel's factors, given those of a run's features. Both kinds of
     * gradient have rows of `stride`. */
    void (*add_factor_gradients)(ptl_cpu_taylor_run run, const float *factors,
                                 const float *d_features, float *d_factors, int64_t stride);
    /* For each lane of a panel, the sum of its factors' squares: plain, and times `weights`. */
    void (*sum_squares)(const float *factors, const float *weights, int count, float *plain,
                        float *weighted);
    /* sums[r] += row r . weights, for at most a few hundred floats. It may read on to the end of
     * the cache line. */
    void (*add_row_dots)(const float *rows, int64_t stride, int height, const float *weights,
                         int count, float *sums);
    /* These two work on a caller's state where it lies, and touch exactly `cols` of each row.
     * sums += the sum of weights[r] * row r. */
    void (*add_weighted_rows)(const float *rows, int64_t stride, int height, const float *weights,
                              int cols, float *sums);
    /* row r += weights[r] * values */
    void (*add_outer_product)(float *rows, int64_t stride, int height, const float *weights,
                              int cols, const float *values);
} ptl_cpu_taylor_kernels;

#endif
