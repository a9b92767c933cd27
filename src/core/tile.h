/* A tile configuration: the data that says how a unit cuts up a GEMM. */
#ifndef PTL_TILE_H
#define PTL_TILE_H

#include <stdbool.h>

typedef struct ptl_tile {
    const char *unit;
    int m, n, k;        /* the output tile, and the depth of one step */
    int warp_m, warp_n; /* what one warp, work-item or micro-kernel holds in registers */
    /* OpenCL only. */
    int stages;    /* steps held in local memory at once; 1 in the configuration for CPU devices */
    int occupancy; /* work-groups meant to share a compute unit */
    float rate;    /* sustained multiply-adds a cycle on one compute unit, for choosing a tile */
} ptl_tile;

/* Overrides of a back end's own choices. All zero means none. */
typedef struct ptl_forced {
    ptl_tile tile; /* used for each GEMM that its unit can run, if unit is not NULL */
    int splits;    /* slices of K, for each GEMM whose schedule can split it */
    int pieces;    /* OpenCL, Hopper's pipeline: the same within one launch, for the last tiles */
    bool scales_operands;   /* OpenCL: a dense f32 GEMM goes through f16 copies if it can */
    bool splits_anywhere;   /* OpenCL: Taylor attention takes even a weak matrix unit for f32 */
    bool gpu_configuration; /* an OpenCL CPU device runs the kernels meant for GPUs */
    bool compiles_hastily;  /* OpenCL: new programs compile quickly, and run slowly */
    /* OpenCL: cuts a call into several launches, or rounds. On any device, Taylor attention then
     * takes at most 128 keys directly. */
    int tiles_per_launch;
    int terms_per_launch; /* OpenCL, kernels for GPUs: cuts each of a GEMM's sums likewise */
    struct ptl_cl_dry_run *dry_run; /* OpenCL: a GEMM fills this in, and launches nothing */
} ptl_forced;

#endif
