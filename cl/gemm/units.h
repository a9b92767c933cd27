/* How each unit runs a GEMM, and its tiles, as data. */
#ifndef PTL_CL_GEMM_UNITS_H
#define PTL_CL_GEMM_UNITS_H

#include "cl/runtime/device.h"
#include "cl/runtime/spec.h"
#include "problem.h"

#define PTL_CL_UNIT_TILES 14 /* the most in one table */

/* The device's units, in the order of runtime/units.h, and then the forms of some of them that
 * split f32 values and pair products into 16-bit parts: tile by tile, after packing pairs, or for
 * narrow keys. */
enum {
    PTL_CL_MMA_SPLIT = PTL_CL_UNITS,
    PTL_CL_WMMA_SPLIT,
    PTL_CL_MFMA_SPLIT,
    PTL_CL_DPAS_SPLIT,
    PTL_CL_MMA_PAIRS,
    PTL_CL_WGMMA_PAIRS,
    PTL_CL_WMMA_PAIRS,
    PTL_CL_MFMA_PAIRS,
    PTL_CL_DPAS_PAIRS,
    PTL_CL_MMA_NARROW,
    PTL_CL_GEMM_UNITS
};

/* As tiles and tuning files name them. Ends in NULL. */
extern const char *const ptl_cl_gemm_unit_names[PTL_CL_GEMM_UNITS + 1];

typedef struct ptl_cl_gemm_unit {
    const char *name;
    int device_unit;
    const ptl_cl_root *root;
    const ptl_tile *tiles; /* where local memory is ample; ends in one with no unit */
    bool (*serves)(const ptl_gemm *gemm);
    int (*stage_bytes)(const ptl_tile *tile); /* of one step in local memory */
    int lanes;                                /* work-items that hold one warp tile together */
    int f32_flush_k, flush_k;     /* the longest running sum, for an f32 result and for others */
    portile_dtype test_dtypes[3]; /* of one size; ends in 0 */
    bool loads_patches;           /* see tile/patches.cl: its kernels serve operands in any order */
    bool copies_by_width;         /* its kernels depend on the operands' alignment */
    bool splits_operands;         /* or, for tf32, rounds them */
    bool packs_pairs;             /* see gemm/pairs/panels.cl */
    bool is_pipelined;            /* runs gemm/hopper/pipeline.cl */
    bool needs_sm_90a;
} ptl_cl_gemm_unit;

extern const ptl_cl_gemm_unit ptl_cl_gemm_units[PTL_CL_GEMM_UNITS];

/* What a work-group of unit number `unit` may take, or 0 if the device doesn't use it. */
static inline int64_t ptl_cl_local_bytes_for(const ptl_cl_device *device, int unit)
{
    return device->unit_local_bytes[ptl_cl_gemm_units[unit].device_unit];
}

/* Values that can't be split make a tile of such a unit as slow as fma's. */
static inline bool ptl_cl_splits_in_tiles(const ptl_cl_gemm_unit *unit)
{
    return unit->splits_operands && !unit->packs_pairs;
}

static inline bool ptl_cl_is_cpu_tile(const ptl_tile *tile)
{
    return tile->stages == 1;
}

/* See gemm/hopper/split_feed.cl. */
static inline bool ptl_cl_packs_panels(const ptl_cl_gemm_unit *unit, const ptl_tile *tile)
{
    return unit->device_unit == PTL_CL_WGMMA_TF32 && tile->stages > 2;
}

static inline int ptl_cl_flush_k(const ptl_cl_gemm_unit *unit, const ptl_cl_problem *problem)
{
    return problem->gemm.c.dtype == PORTILE_F32 && !problem->is_rough ? unit->f32_flush_k
                                                                      : unit->flush_k;
}

/* The unit's table of tiles for work-groups that may take `local_bytes`. */
const ptl_tile *ptl_cl_tiles_within(const ptl_cl_gemm_unit *unit, int64_t local_bytes);

/* A tile of fma with the same rows and columns, whose steps divide the given one's. */
ptl_tile ptl_cl_fma_tile_like(const ptl_tile *tile);

/* The 64 x 64 squares of 16-bit results that a pipelined warp group has room for. */
int ptl_cl_staged_squares(const ptl_tile *tile);

/* The work-items that hold accumulators. */
int ptl_cl_tile_items(const ptl_cl_gemm_unit *unit, const ptl_tile *tile);
int64_t ptl_cl_tile_local_bytes(const ptl_cl_gemm_unit *unit, const ptl_tile *tile);

/* Whether the device's limits and configuration admit a tile of unit number `unit`. */
bool ptl_cl_admits_tile(const ptl_cl_device *device, int unit, const ptl_tile *tile);

/* The library's tiles that it admits, with the occupancy that the chip allows. Returns how many. */
int ptl_cl_own_tiles(const ptl_cl_device *device, int unit, ptl_tile tiles[PTL_CL_UNIT_TILES]);

/* Blocks don't divide these tiles. */
static inline bool ptl_cl_is_for_dense(const ptl_cl_gemm_unit *unit, const ptl_tile *tile)
{
    return unit->is_pipelined && tile->m * tile->n % 3 == 0;
}

#endif
