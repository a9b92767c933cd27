/* A walk through the features in their order, which for k_cross_mm is that of its pairs. */
#ifndef PTL_CPU_TAYLOR_FEATURES_H
#define PTL_CPU_TAYLOR_FEATURES_H

#include "cpu/taylor/work.h"

/* Some consecutive features. */
typedef struct ptl_cpu_taylor_step {
    const ptl_cpu_taylor_shape *shape;
    int first, count;
    int runs;
    ptl_cpu_taylor_run run[PTL_CPU_TAYLOR_FEATURE_STEP];
    int factor, other; /* of the feature after them */
} ptl_cpu_taylor_step;

void ptl_cpu_taylor_begin_steps(ptl_cpu_taylor_step *step, const ptl_cpu_taylor_shape *shape);

/* Moves on to the next features, at most `limit` of them. False if there are none. */
bool ptl_cpu_taylor_take_step(ptl_cpu_taylor_step *step, int limit);

/* `values` has `count` for each of the step's features, which lie `stride` apart. Those of a square
 * are halved, as the weight has s*s/2. */
void ptl_cpu_taylor_halve_squares(const ptl_cpu_taylor_step *step, float *values,
                                  int64_t feature_stride, int count, int64_t stride);

#endif
