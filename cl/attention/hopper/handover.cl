/* How tiles pass from TMA to the warp groups that consume them, and back. A tile is strips of 64
 * columns, swizzled as TMA and wgmma know them. */
#pragma once

#include "cl/attention/arguments.h"
#include "cl/tile/tiles.cl"
#include "cl/tile/tma.cl"

#define CONSUMERS (TILE_ROWS / 64)
#define STRIPS(cols) (((cols) + 63) / 64)
#define STRIP_BYTES(rows) ((rows) * 128)

/* Named barriers. Consumer i waits for its turn at TURN_BARRIER + i. */
#define CHECK_BARRIER 1
#define TURN_BARRIER 2

typedef struct handover {
    ulong full[STAGES], empty[STAGES];
} handover;

INLINE void init_handover(__local handover *tiles, int stage)
{
    init_barrier(SHARED(&tiles->full[stage]), 1);
    init_barrier(SHARED(&tiles->empty[stage]), 4 * CONSUMERS);
}

INLINE void await_full(__local handover *tiles, cursor at)
{
    await_phase(SHARED(&tiles->full[at.stage]), at.phase);
}

INLINE void await_empty(__local handover *tiles, cursor at)
{
    await_phase(SHARED(&tiles->empty[at.stage]), at.phase ^ 1);
}

INLINE void sync_warp(void)
{
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
}

/* Each consuming warp calls this once it has read all that it needs of the stage. */
INLINE void release(__local handover *tiles, cursor at)
{
    sync_warp();
    if (LANE == 0)
        arrive(SHARED(&tiles->empty[at.stage]));
}

INLINE void load_strips(__local void *to, int rows, int cols, ulong map,
                        const __global element *head, int first_row, uint barrier_address)
{
    arrive_expecting(barrier_address, STRIPS(cols) * STRIP_BYTES(rows));
    UNROLL
    for (int strip = 0; strip < STRIPS(cols); strip++)
        load_box(SHARED(to) + strip * STRIP_BYTES(rows), map, head, (int2)(64 * strip, first_row),
                 barrier_address);
}

INLINE __global ulong *map_of(const ptl_cl_attention *p, __global ulong *maps, int tensor)
{
    return maps + PTL_CL_MAP_INDEX(p->map_slot, tensor) * (PTL_CL_MAP_BYTES / 8);
}
