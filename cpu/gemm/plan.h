/* How one GEMM is cut up, and how much work space and how many threads it gets.
 *
 * A task is a tile of one c and a slice of k. It packs its own operands, so tasks never wait for
 * each other. From the outside in, its loops are over:
 *
 *   steps    of k, each summed from zero and then added to the tile's f32 accumulators
 *   chunks   of columns, whose packed b stays in the L2 cache
 *   bands    of rows, in which a is packed and the epilogue writes c
 *   strips   of rows, whose packed a stays in the L1 cache
 *   panels   of columns, each one pass of the micro-kernel
 *
 * Under a layout, a task goes only to the steps of a sparse b, or the tiles of a sparse c, where it
 * has blocks: see walk.h.
 *
 * The order of summation is set by the steps and slices, which depend on the GEMM and the unit
 * alone. Threads and work space change only the tiles, and so never a result's bits. */
#ifndef PTL_CPU_GEMM_PLAN_H
#define PTL_CPU_GEMM_PLAN_H

#include "cpu/runtime/host.h"
#include "cpu/units/unit.h"

enum {
    PTL_CPU_MAX_TILE_ROWS = 4096,
    PTL_CPU_MAX_TILE_COLS = 4096,
    PTL_CPU_MAX_CHUNK_COLS = 1024,
    PTL_CPU_MAX_HELD_TERMS = 4096, /* the longest k of PTL_CPU_SPARSE_A */
};

typedef enum ptl_cpu_schedule {
    PTL_CPU_DENSE,
    PTL_CPU_ONE_ROW,  /* b is used where it lies */
    PTL_CPU_SPARSE_A, /* see sparse_a.h */
    PTL_CPU_SPARSE_B, /* any other sparse a is transposed into this */
    PTL_CPU_SPARSE_C,
    PTL_CPU_STREAMED_A, /* see stream.h */
    PTL_CPU_STREAMED_B,
} ptl_cpu_schedule;

/* Where each buffer starts in a worker's share of the work space, in floats. Packed b is first. */
typedef struct ptl_cpu_share {
    int64_t packed_a, factors, held_b, staging, acc, carry, end;
} ptl_cpu_share;

typedef struct ptl_cpu_gemm_plan {
    ptl_gemm gemm;     /* transposed, if that suits the unit */
    ptl_cpu_unit unit; /* as it runs this GEMM */
    ptl_cpu_schedule schedule;
    const ptl_pattern *pattern; /* b's by column, or a's or c's by row; NULL if none is sparse */
    ptl_cpu_gemv_fn *gemv;
    int a_lift, b_lift; /* packing multiplies by these powers of two: see survey.h */

    int step_depth;
    int64_t slice_depth;
    int64_t slices; /* with several, tasks write partial sums, which a second pass adds up */

    int tile_rows, tile_cols;
    int64_t tiles_down, tiles_across;
    int64_t span_cols, spans_across; /* a task's columns: one tile, or several of a sparse c */
    int chunk_cols, band_rows, panel_cols;
    bool is_small;       /* a task is a whole dense GEMM of one step, band and chunk */
    bool keeps_a;        /* a has room for the tile, not one band, as several chunks use it */
    bool keeps_acc;      /* the accumulators have room for the tile, as several steps add to them */
    bool carries;        /* a sum may have more steps than the unit's steps_per_carry */
    bool stages_factors; /* all rows of a PTL_PAIRS operand's X are packed once a step */
    int64_t a_stride, panel_stride, acc_stride;

    int workers;
    int64_t tasks;
    ptl_cpu_share share;
    int64_t partial_floats; /* these follow the workers' shares */
} ptl_cpu_gemm_plan;

typedef struct ptl_cpu_resources {
    const ptl_cpu_unit *unit;
    ptl_cpu_caches caches;
    int threads;
    int64_t workspace_bytes;
    int forced_slices; /* or 0 */
} ptl_cpu_resources;

static inline bool ptl_cpu_is_streamed(const ptl_cpu_gemm_plan *plan)
{
    return plan->schedule == PTL_CPU_STREAMED_A || plan->schedule == PTL_CPU_STREAMED_B;
}

static inline int64_t ptl_cpu_panel_floats(const ptl_cpu_unit *unit, int terms)
{
    return (int64_t)ptl_cpu_words(&unit->encoding, terms) * unit->encoding.b_parts * unit->tile.nr;
}

#endif
