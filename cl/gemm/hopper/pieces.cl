/* A last wave of tiles would leave part of the chip idle, so the sums of the tiles from whole_tiles
 * on are cut into pieces. Each piece leaves its accumulators in the work space. The warp group that
 * does so last adds them all in order, and stores the tile as usual. None waits for another. */
#pragma once

#include "cl/gemm/hopper/stages.cl"

INLINE bool is_last_to_arrive(const ptl_cl_gemm *p, __global ulong *maps, uint slot, uint group)
{
    __global uint *counters =
        (__global uint *)(maps + PTL_CL_MAP_INDEX(PTL_CL_MAP_SLOTS, 0) * (PTL_CL_MAP_BYTES / 8));
    uint earlier = 0, is_last;
    sync_group(group);
    if (GROUP_ITEM == 0)
        __asm__ volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                         : "=r"(earlier)
                         : "l"((ulong)(counters + slot)), "r"(p->pieces - 1)
                         : "memory");
    __asm__ volatile("{\n.reg .pred holds;\nsetp.eq.b32 holds, %1, %2;\n"
                     "bar.red.or.pred holds, %3, 128, holds;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "=r"(is_last)
                     : "r"(earlier), "r"(p->pieces - 1), "r"(group + 1)
                     : "memory");
    return warp_uniform(is_last);
}

#if CUTS_TILES
/* Returns whether `acc` now has the tile's whole sums. */
INLINE bool join_pieces(const ptl_cl_gemm *p, const destination *to, uint group, float *acc,
                        __global ulong *maps, __global float4 *workspace)
{
    const uint slot = to->cut_tile * CONSUMERS + group;
    __global float4 *pieces = workspace + slot * p->pieces * (ACCUMULATORS / 4 * 128) + GROUP_ITEM;
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i += 4)
        pieces[(to->piece * ACCUMULATORS + i) / 4 * 128] =
            (float4)(acc[i], acc[i + 1], acc[i + 2], acc[i + 3]);
    if (!is_last_to_arrive(p, maps, slot, group))
        return false;
    /* The first two commute, so either may stay in the registers. */
    const int held = to->piece < 2 ? to->piece : -1;
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        acc[i] = held < 0 ? 0 : acc[i];
    NO_UNROLL
    for (int piece = 0; piece < p->pieces; piece++) {
        if (piece == held)
            continue;
        UNROLL
        for (int i = 0; i < ACCUMULATORS; i += 4) {
            const float4 four = pieces[(piece * ACCUMULATORS + i) / 4 * 128];
            acc[i] += four.x;
            acc[i + 1] += four.y;
            acc[i + 2] += four.z;
            acc[i + 3] += four.w;
        }
    }
    return true;
}
#endif
