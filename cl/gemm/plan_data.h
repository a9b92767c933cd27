/* What the planner decides for a GEMM, and what that takes of the work space. */
#ifndef PTL_CL_GEMM_PLAN_DATA_H
#define PTL_CL_GEMM_PLAN_DATA_H

#include "config.h"
#include "problem.h"
#include "sparse_tables.h"

typedef struct ptl_cl_plan {
    ptl_cl_gemm_config config;
    ptl_cl_tables *tables;    /* if sparse */
    int64_t tiles_m, tiles_n; /* in one matrix of a dense c, or in one job */
    int64_t tiles;            /* in all, for one slice */
    int slices;
    int64_t cut_tiles; /* the last so many, into pieces: see gemm/hopper/pieces.cl */
    int pieces;
    double cycles; /* as estimated */
    bool is_tuned;
    double repack_bytes;         /* see repack.h */
    int64_t panels, panel_bytes; /* see gemm/hopper/split_feed.cl and pairs/rounds.h */
    /* If the config carries: what one launch takes of each sum, and the most tiles that it has. */
    int64_t launch_terms, carried_tiles;
} ptl_cl_plan;

/* One slice's partial sums, in floats. */
static inline int64_t ptl_cl_slice_stride(const ptl_gemm *gemm)
{
    return gemm->batch_count * gemm->m * (ptl_ceil_div(gemm->n, 4) * 4);
}

/* Whether the tiles leave their sums in the work space, for split_k.cl. */
static inline bool ptl_cl_has_partials(const ptl_cl_plan *plan)
{
    return plan->slices > 1 || plan->config.unit->packs_pairs;
}

static inline int64_t ptl_cl_partial_bytes(const ptl_gemm *gemm, const ptl_cl_plan *plan)
{
    return ptl_cl_has_partials(plan) ? ptl_cl_slice_stride(gemm) * plan->slices * (int)sizeof(float)
                                     : 0;
}

static inline int64_t ptl_cl_piece_bytes(const ptl_cl_plan *plan)
{
    return plan->cut_tiles * plan->pieces * plan->config.tile.m * plan->config.tile.n *
           (int)sizeof(float);
}

/* The sums that wait in the work space from launch to launch. */
static inline int64_t ptl_cl_carry_bytes(const ptl_cl_plan *plan)
{
    return plan->carried_tiles * plan->config.tile.m * plan->config.tile.n * (int)sizeof(float);
}

#endif
