/* The unit's kernels for the norms, the rotary embedding and the take of a transformer's layer. */
#ifndef PTL_CPU_UNITS_LAYER_H
#define PTL_CPU_UNITS_LAYER_H

#include "cpu/view.h"

/* Contiguous rows of any float type. `data` is NULL for a tensor that is absent. */
typedef struct ptl_cpu_lines {
    char *data;
    int64_t stride; /* in bytes */
    portile_dtype dtype;
    bool streams; /* stores may bypass the cache, as each row is made of whole cache lines */
} ptl_cpu_lines;

/* Of a row's distances from `pivot`, for which sum_row takes its first value if the norm is
 * centred. Otherwise it is 0, and only the squares count. */
typedef struct ptl_cpu_row_sums {
    double pivot, distances, squares;
} ptl_cpu_row_sums;

/* A row's x becomes (x*scale - centre)*factor + shift. The scale is a power of two, which keeps the
 * difference in range, and the shift makes up for the centre's rounding. */
typedef struct ptl_cpu_norm_terms {
    float scale, centre, factor, shift;
} ptl_cpu_norm_terms;

typedef struct ptl_cpu_normalising {
    ptl_cpu_lines x, weight, bias, out;
    const ptl_cpu_norm_terms *terms; /* of each row */
    int64_t bytes_ahead;             /* from x to the rows that come next, which are prefetched */
    int rows, cols;
} ptl_cpu_normalising;

/* A pair has one value in each of x's two parts, or else two neighbours in the first. */
typedef struct ptl_cpu_turn {
    ptl_cpu_lines x[2], cos, sin, out[2];
    int64_t bytes_ahead; /* as in a norm */
    int rows, pairs;
} ptl_cpu_turn;

/* A row to copy past the cache. As many bytes of `next` are prefetched meanwhile. */
typedef struct ptl_cpu_streamed_row {
    char *to;
    const char *from, *next;
} ptl_cpu_streamed_row;

/* They touch no value beyond a row's end, and `out` may be `x`. */
typedef struct ptl_cpu_layer_kernels {
    ptl_cpu_row_sums (*sum_row)(portile_dtype dtype, const char *row, int count, bool is_centred);
    /* Adds to the sums of each row, about a pivot of 0. It works in f32, so squares may overflow or
     * underflow, and a term may be rounded 19 times. */
    void (*sum_quickly)(const ptl_cpu_normalising *norm, bool is_centred, ptl_cpu_row_sums *sums);
    void (*normalise)(const ptl_cpu_normalising *norm);
    void (*turn_halves)(const ptl_cpu_turn *turn);
    void (*turn_neighbours)(const ptl_cpu_turn *turn);
    void (*stream)(const ptl_cpu_streamed_row *rows, int count, int64_t bytes);
    void (*end_streaming)(void); /* orders such stores before later ones */
} ptl_cpu_layer_kernels;

#endif
