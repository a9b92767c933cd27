/* Choosing a product's unit, tile and slices of K. The choice depends on the call, the device
 * and its tuning file, never on timing, so a repeat gives the same bits. */
#ifndef PTL_CL_GEMM_PLAN_H
#define PTL_CL_GEMM_PLAN_H

#include "config.h"
#include "problem.h"
#include "sparse_tables.h"

typedef struct ptl_cl_plan {
    ptl_cl_gemm_config config;
    ptl_cl_tables *tables;    /* if sparse */
    int64_t tiles_m, tiles_n; /* in one matrix of a dense c, or in one job */
    int64_t tiles;            /* in all, for one slice */
    int slices;
    bool is_tuned;
    double repack_bytes;         /* see repack.h */
    int64_t panels, panel_bytes; /* see gemm/hopper/split_feed.cl */
} ptl_cl_plan;

/* One slice's partial sums, in floats. */
static inline int64_t ptl_cl_slice_stride(const ptl_gemm *gemm)
{
    return gemm->batch_count * gemm->m * (ptl_ceil_div(gemm->n, 4) * 4);
}

/* Turns the problem as the chosen unit needs it. The config's unit is NULL if no tile is left that
 * the device can run. The caller holds its lock. */
portile_status ptl_cl_make_plan(const ptl_cl_device *device, ptl_cl_problem *problem,
                                ptl_cl_plan *plan);

/* Whether the device's limits and configuration admit a tile of unit number `unit`. */
bool ptl_cl_admits_tile(const ptl_cl_device *device, int unit, const ptl_tile *tile);

/* The library's tiles that it admits, each no more resident than the chip allows. Returns how many.
 */
int ptl_cl_own_tiles(const ptl_cl_device *device, int unit, ptl_tile tiles[PTL_CL_UNIT_TILES]);

#endif
