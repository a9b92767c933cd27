/* A small model of what a plan costs, in cycles of one compute unit. It only has to rank plans. */
#ifndef PTL_CL_GEMM_COST_H
#define PTL_CL_GEMM_COST_H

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

double ptl_cl_estimate_cycles(const ptl_gemm *gemm, const ptl_cl_plan *plan, double compute_units);

#endif
