/* The pipeline stages between the warps that copy and the warp groups that multiply.
 *
 * A stage holds a's panel, then b's, each 64 k deep. A panel whose memory runs along k is lines of
 * 64 k. Otherwise it is strips, each 64 lines of STRIP outer indices. A sparse b is squares of
 * side BOX, k fastest, of which only the stored ones are filled. */
#pragma once

#include "cl/gemm/hopper/accumulators.cl"
#include "cl/gemm/hopper/tasks.cl"
#include "cl/tile/tma.cl"

#define CONSUMERS (TILE_M / WARP_M)
#define STRIP(side) ((side) == A ? 64 : IS_SPARSE(B) ? BOX : WINDOW)
#define PANEL_BYTES(side) (TILE_OUTER(side) * TILE_K * 2)
#define SQUARE_BYTES PTL_CL_SQUARE_BYTES

typedef struct notice {
    destination to; /* set in a tile's first step */
    uint2 stored;   /* a bit for each square of a sparse b */
} notice;

typedef struct pipeline {
    uchar slots[STAGES][STAGE_BYTES];
    uchar staging[CONSUMERS][STAGED_SQUARES * SQUARE_BYTES]; /* for finished accumulators */
    notice notices[STAGES];
    ulong full[STAGES], empty[STAGES];
    uint drawn[2]; /* the producers' next tile, in turns */
} pipeline;

/* Until the pipeline's barriers are set up. The producers come here only once they know their first
 * tile, so this is no OpenCL barrier, which all would have to reach in one place. */
INLINE void await_start(void)
{
    __asm__ volatile("barrier.sync 0, %0;" ::"n"(128 * CONSUMERS + 32 * PRODUCERS) : "memory");
}

INLINE void sync_group(uint group)
{
    __asm__ volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory");
}

INLINE uint panel_address(__local pipeline *stages, uint stage, int side)
{
    return SHARED(stages->slots[stage]) + (side == A ? 0 : PANEL_BYTES(A));
}

/* TMA takes several times as long over a line outside its matrix as over one inside. So a panel of
 * lines along k has a second map for the matrix's last tile, whose box ends at the edge. */
#define HAS_EDGE_MAP(side) \
    (K_MAJOR(side) && (MODE == PTL_CL_DENSE || (IS_SPARSE(B) && (side) == A)))
#define EDGE_MAP(side) (C + 1 + (side))

/* `map` is a side, or its EDGE_MAP. */
INLINE __global ulong *map_of(const ptl_cl_gemm *p, __global ulong *maps, int map)
{
    return maps + PTL_CL_MAP_INDEX(p->map_slot, map) * (PTL_CL_MAP_BYTES / 8);
}

/* One work-item writes the tensor maps of a new shape. */
__kernel void prepare(const ptl_cl_gemm p, __global ulong *maps)
{
    UNROLL
    for (int side = A; side <= (STORES_BOXES ? C : B); side++) {
        const ptl_cl_matrix *x = MATRIX(&p, side);
        const uint outers = IS_SPARSE(side) ? BLOCK : side == B ? p.n : p.m;
        const uint inners = IS_SPARSE(side) ? BLOCK : side == C ? p.n : p.k;
        const bool inner_major = side == C ? !C_TRANSPOSED : K_MAJOR(side);
        uint2 box = (uint2)BOX;
        if (side == C && !IS_SPARSE(C))
            box = (uint2)64;
        else if (side != C && !IS_SPARSE(side))
            box = !inner_major
                      ? (uint2)(STRIP(side), TILE_K)
                      : (uint2)(TILE_K, IS_SPARSE(C) && side == B ? WINDOW : TILE_OUTER(side));
        write_map(map_of(&p, maps, side), inner_major ? inners : outers,
                  inner_major ? outers : inners, PTL_CL_LINE_STRIDE(x), box.x, box.y);
        if (side != C && HAS_EDGE_MAP(side) && outers % box.y != 0)
            write_map(map_of(&p, maps, EDGE_MAP(side)), inners, outers, PTL_CL_LINE_STRIDE(x),
                      box.x, outers % box.y);
    }
}
