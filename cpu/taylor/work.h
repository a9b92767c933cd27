/* What a thread holds while it works on Taylor attention. Two kinds of token meet:
 *
 *   a block   up to a chunk of the tokens that are summed over, as the micro-kernel's strips
 *   lanes     up to a chunk of the tokens that get results, as its panels: one token to a lane
 *
 * Forward, keys come in blocks and queries in lanes. For d_k and d_v it is the other way round.
 * They meet directly (direct.h), or through a state (state.h). Results are made transposed, so that
 * a denominator is one more row and not one more panel. */
#ifndef PTL_CPU_TAYLOR_WORK_H
#define PTL_CPU_TAYLOR_WORK_H

#include "cpu/units/unit.h"
#include "src/core/taylor.h"

enum {
    PTL_CPU_TAYLOR_CHUNK = 128,
    /* Rows of tokens lie an odd number of cache lines apart, to use all of the cache's sets. */
    PTL_CPU_TAYLOR_STRIDE = PTL_CPU_TAYLOR_CHUNK + PTL_CPU_LINE_FLOATS,
    PTL_CPU_TAYLOR_FEATURE_STEP = 160,
    PTL_CPU_TAYLOR_SHORT_STEP = 48, /* rows of a state that stay in the first cache */
    PTL_CPU_TAYLOR_MAX_PANELS = PTL_CPU_TAYLOR_CHUNK / PTL_CPU_SMALLEST_BLOCK,
    PTL_CPU_TAYLOR_MAX_TILE_COLS = 128,
};

typedef enum ptl_cpu_taylor_kind {
    PTL_CPU_TAYLOR_FORWARD,
    PTL_CPU_TAYLOR_BACKWARD,
    PTL_CPU_K_CROSS_BACKWARD /* whose features are k_cross_mm's pairs */
} ptl_cpu_taylor_kind;

/* A "tile" is some columns of one matrix of values. Sizes are in floats. */
typedef struct ptl_cpu_taylor_shape {
    const ptl_cpu_unit *unit;
    ptl_cpu_taylor_kind kind;
    int width, features;
    int tile_cols; /* a multiple of a cache line */
    int64_t state_floats, scratch_floats;
} ptl_cpu_taylor_shape;

typedef struct ptl_cpu_taylor_block {
    ptl_cpu_range tokens;
    /* A token's values are followed by its `last`. With a weight of 0 it is absent, and all zeros
     * whatever its memory holds. A key's weight is otherwise 1. */
    float weights[PTL_CPU_TAYLOR_CHUNK], lasts[PTL_CPU_TAYLOR_CHUNK];
    int present;
    int64_t key_tile;  /* whose keys it holds, or else -1 */
    float *x, *values; /* row-major */
    int64_t value_stride;
} ptl_cpu_taylor_block;

typedef struct ptl_cpu_taylor_lanes {
    ptl_cpu_range tokens;
    int padded; /* to whole panels */
    /* The first lane of each panel that is to be computed. */
    int panels, starts[PTL_CPU_TAYLOR_MAX_PANELS];
    /* Each panel has a row for each element: of x, of (1, scale*x) and of (values, 1). */
    float *x, *factors, *values;
    float scale;
} ptl_cpu_taylor_lanes;

typedef struct ptl_cpu_taylor_work {
    const ptl_cpu_taylor_shape *shape;
    int cols; /* of the tile in hand */
    ptl_cpu_taylor_block block;
    ptl_cpu_taylor_lanes lanes;
    /* The lanes' results, in rows of PTL_CPU_TAYLOR_STRIDE. `sums` has a row for each of the
     * values and for the last column. Backward, the others have one for each factor. */
    float *sums, *d_by_values, *d_by_lasts;
    /* A step of a state's features, and that state's name if it has no other step, or else 0. */
    float *transposed;
    int64_t transposed_name;
    /* These keep nothing from one function to the next. */
    float *features, *spare_x, *spare_values, *square;
} ptl_cpu_taylor_work;

/* The tile is `cols` wide, rounded up. */
ptl_cpu_taylor_shape ptl_cpu_taylor_shape_of(const ptl_cpu_unit *unit, ptl_cpu_taylor_kind kind,
                                             int width, int cols);

void ptl_cpu_taylor_begin_work(ptl_cpu_taylor_work *work, const ptl_cpu_taylor_shape *shape,
                               float *scratch);

/* Loads the block's tokens, once its range, weights and lasts are set. False if all are absent. */
bool ptl_cpu_taylor_load_block(ptl_cpu_taylor_work *work, const ptl_cpu_view *x,
                               const ptl_cpu_view *values);

void ptl_cpu_taylor_load_lanes(ptl_cpu_taylor_work *work, const ptl_cpu_view *x,
                               ptl_cpu_range tokens);
void ptl_cpu_taylor_load_lane_values(ptl_cpu_taylor_work *work, const ptl_cpu_view *values);
void ptl_cpu_taylor_make_factors(ptl_cpu_taylor_work *work, float scale);

/* Drops the panels that have no chosen lane. */
void ptl_cpu_taylor_keep_lanes(ptl_cpu_taylor_work *work, const bool *is_chosen);

void ptl_cpu_taylor_clear_results(const ptl_cpu_taylor_work *work, float *results, int rows);

/* Row t of `to` becomes `scale` times token t's results. `is_chosen` may be NULL for all lanes. */
void ptl_cpu_taylor_store_results(const ptl_cpu_taylor_work *work, const float *results, int rows,
                                  float scale, const bool *is_chosen, const ptl_cpu_view *to);

/* The first `cols` columns of `rows` rows become the rows of `to`. */
void ptl_cpu_taylor_transpose(const ptl_cpu_unit *unit, const ptl_cpu_view *from, int rows,
                              int cols, float *to, int64_t to_stride);

static inline ptl_cpu_panel ptl_cpu_taylor_panel(const float *values, int col, int cols)
{
    static const int one_run[] = {0};
    return (ptl_cpu_panel){values, one_run, 1, col, cols};
}

/* Multiplies `rows` rows, which start as `strip` says. */
void ptl_cpu_taylor_multiply(const ptl_cpu_unit *unit, ptl_cpu_strip strip, int rows,
                             const ptl_cpu_panel *panels, int count);

static inline void ptl_cpu_taylor_fill(float *to, int64_t count, float value)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = value;
}

#endif
