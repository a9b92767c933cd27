/* The OpenCL units and their tiles, as data. */
#ifndef PTL_CL_GEMM_UNITS_H
#define PTL_CL_GEMM_UNITS_H

#include "cl/runtime/hardware.h"
#include "src/core/problem.h"
#include "src/core/tile.h"

#define PTL_CL_UNITS 7
#define PTL_CL_MMA_UNIT 1
#define PTL_CL_UNIT_SOURCES 12
#define PTL_CL_UNIT_TILES 8 /* the most in one table */

typedef struct ptl_cl_unit {
    const char *name;
    /* Its kernel files and main loop, which follow the schedule and the operand; ends in NULL. */
    const char *sources[PTL_CL_UNIT_SOURCES];
    const ptl_tile *tiles; /* where local memory is ample; ends in one with no unit */
    /* The local memory that it can use on this hardware, or 0 if it can't run there. */
    int64_t (*local_bytes)(const ptl_cl_hardware *hardware);
    bool (*serves)(const ptl_gemm *gemm);
    int (*stage_bytes)(const ptl_tile *tile); /* of one step in local memory */
    int lanes;                                /* work-items that hold one part together */
    int chunk;                                /* elements that a work-item loads together */
    int f32_flush_k, flush_k;     /* the longest running sum, for an f32 result and for others */
    portile_dtype test_dtypes[3]; /* of one size; ends in 0 */
    bool loads_patches;           /* see tile/patches.cl: its kernels serve operands in any order */
    bool copies_by_width;         /* its kernels depend on the operands' alignment */
    bool splits_operands;         /* or, for tf32, rounds them */
    bool is_pipelined;            /* runs gemm/hopper/pipeline.cl */
    bool needs_sm_90a;
} ptl_cl_unit;

/* The first runs everything everywhere. Then come each vendor's, plainest first. A cap on the units
 * leaves out all that follow it, so a new vendor's go last. */
extern const ptl_cl_unit ptl_cl_units[PTL_CL_UNITS];
extern const char *const ptl_cl_unit_names[PTL_CL_UNITS + 1];

static inline bool ptl_cl_is_cpu_tile(const ptl_tile *tile)
{
    return tile->stages == 1;
}

/* See gemm/hopper/split_feed.cl. */
static inline bool ptl_cl_packs_panels(const ptl_cl_unit *unit, const ptl_tile *tile)
{
    return unit->splits_operands && tile->stages > 2;
}

static inline int ptl_cl_flush_k(const ptl_cl_unit *unit, const ptl_gemm *gemm)
{
    return gemm->c.dtype == PORTILE_F32 ? unit->f32_flush_k : unit->flush_k;
}

/* The unit's table of tiles for work-groups that may take `local_bytes`. */
const ptl_tile *ptl_cl_tiles_within(const ptl_cl_unit *unit, int64_t local_bytes);

/* The local memory of one compute unit, as far as that is known. */
int64_t ptl_cl_shared_bytes(const ptl_cl_hardware *hardware);

/* The 64 x 64 squares of 16-bit results that a pipelined warp group has room for. */
int ptl_cl_staged_squares(const ptl_tile *tile);

/* The work-items that hold sums. */
int ptl_cl_tile_items(const ptl_cl_unit *unit, const ptl_tile *tile);
int64_t ptl_cl_tile_local_bytes(const ptl_cl_unit *unit, const ptl_tile *tile);

#endif
