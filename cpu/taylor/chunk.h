/* Taylor attention's two GEMMs for one chunk of tokens and one tile of v's columns, through the
 * micro-kernel. Features are made by the unit's pack_pairs just before they are used:
 *
 *   keys:     state (features x cols)  +=  features' (strips)  x  v (panels)
 *   queries:  out' (cols+1 x queries)   =  state' (strips)     x  features' (panels)
 *
 * The second is transposed so that features are made a vector of tokens at a time in both, and so
 * that the denominator is one more row and not one more panel. */
#ifndef PTL_CPU_TAYLOR_CHUNK_H
#define PTL_CPU_TAYLOR_CHUNK_H

#include "cpu/units/unit.h"
#include "src/core/taylor.h"

enum { PTL_CPU_TAYLOR_CHUNK = 128 };

/* Sizes in floats. A state is a row of tile_cols for each feature, and then the denominators. */
typedef struct ptl_cpu_taylor_shape {
    const ptl_taylor *problem;
    const ptl_cpu_unit *unit;
    int features, tile_cols;
    int64_t feature_stride;
    int64_t state_floats, transposed_floats, scratch_floats;
} ptl_cpu_taylor_shape;

/* `tile_cols` is a multiple of a cache line. */
ptl_cpu_taylor_shape ptl_cpu_taylor_shape_of(const ptl_taylor *problem, const ptl_cpu_unit *unit,
                                             int tile_cols);

/* One tile of one matrix of the batch. */
typedef struct ptl_cpu_taylor_tile {
    const ptl_cpu_taylor_shape *shape;
    ptl_cpu_view q, k, v, out;
    int cols;
    float *scratch;
} ptl_cpu_taylor_tile;

void ptl_cpu_taylor_add_keys(const ptl_cpu_taylor_tile *tile, ptl_cpu_range keys, float *state);

/* Makes a state ready for queries. */
void ptl_cpu_taylor_transpose(const ptl_cpu_taylor_tile *tile, const float *state,
                              float *transposed);

/* `transposed` covers the keys before the chunk if the problem is causal, and else all. */
void ptl_cpu_taylor_answer(const ptl_cpu_taylor_tile *tile, ptl_cpu_range queries,
                           const float *transposed);

#endif
