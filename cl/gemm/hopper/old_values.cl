/* The values of a dense 16-bit c that beta multiplies. Each warp brings its 16 rows of a square
 * into the staging area, to the very places that its results then take. */
#pragma once

#include "cl/gemm/hopper/stages.cl"

/* Has the warp tile's old values wait in the L2 cache. */
INLINE void prefetch_old(const ptl_cl_gemm *p, const destination *to, uint group,
                         const __global element *c)
{
    NO_UNROLL
    for (uint line = GROUP_ITEM; line < WARP_M * WARP_N / 64; line += 128) {
        long origin;
        int2 at;
        if (locate(p, to, group * WARP_M + line / (WARP_N / 64), line % (WARP_N / 64) * 64, &origin,
                   &at))
            prefetch_line(c + origin + at.x * p->c.outer_stride + at.y);
    }
}

/* Unrolled, this would keep more addresses than there are registers for. */
INLINE void copy_old_square(const ptl_cl_gemm *p, const destination *to, int2 corner,
                            const __global element *c, uint area)
{
    uint line = WARP % 4 * 16 + LANE / 8;
    const int2 at = (int2)(to->row + line, to->col + LANE % 8 * 8) + corner;
    const int rows = at.y < (int)p->n ? (int)p->m - at.x : 0;
    c += to->origin + at.x * p->c.outer_stride + at.y;
    NO_UNROLL
    for (int i = 0; i < min(rows, 16); i += 4, line += 4, c += 4 * p->c.outer_stride)
        copy_async(area + swizzled(8, line, LANE % 8), c, 16, 16);
}

INLINE void await_old_squares(void)
{
    commit_copies();
    AWAIT_COPIES(0);
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
}
