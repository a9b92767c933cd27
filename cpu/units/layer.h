/* The unit's kernels for the norms and the rotary embedding of a transformer's layer. */
#ifndef PTL_CPU_UNITS_LAYER_H
#define PTL_CPU_UNITS_LAYER_H

#include <stdint.h>

/* Contiguous rows. `data` is NULL for a tensor that is absent. */
typedef struct ptl_cpu_floats {
    float *data;
    int64_t stride;
} ptl_cpu_floats;

/* A row's x becomes (x*scale - centre)*factor + shift. The scale is a power of two, which keeps the
 * difference in range, and the shift makes up for the centre's rounding. */
typedef struct ptl_cpu_norm_terms {
    float scale, centre, factor, shift;
} ptl_cpu_norm_terms;

/* A pair has one value in each of x's two parts, or else two neighbours in the first. */
typedef struct ptl_cpu_turn {
    ptl_cpu_floats x[2], cos, sin, out[2];
    int rows, pairs;
} ptl_cpu_turn;

/* They touch no value beyond a row's end, and `out` may be `x`. */
typedef struct ptl_cpu_layer_kernels {
    double (*sum_squares)(const float *row, int count);
    /* The same for the distances from the first value, whose plain sum it also sets. */
    double (*sum_distances)(const float *row, int count, double *sum);
    void (*normalise)(ptl_cpu_floats x, ptl_cpu_floats weight, ptl_cpu_floats bias,
                      ptl_cpu_floats out, int rows, int cols, const ptl_cpu_norm_terms *terms);
    void (*turn_halves)(const ptl_cpu_turn *turn);
    void (*turn_neighbours)(const ptl_cpu_turn *turn);
} ptl_cpu_layer_kernels;

#endif
