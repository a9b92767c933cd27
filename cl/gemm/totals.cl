/* Rounding errors grow with a running sum, and tensor cores always round it toward zero. So a long
 * sum is taken in stretches that each start from zero and are flushed into totals. */
#pragma once

#include "cl/tile/elements.cl"

/* Hopper's units flush often, and have registers to spare beside a small warp tile. Elsewhere
 * volatile keeps the totals, which are seldom touched, from taking any. */
#if ACCUMULATORS <= 64 && defined(SM_90A)
#define TOTALS_IN_REGISTERS
#endif
#ifdef TOTALS_IN_REGISTERS
typedef float total;
#else
typedef volatile float total;
#endif

INLINE void clear_accumulators(float *acc)
{
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        acc[i] = 0;
}

/* After the last stretch, `acc` holds the whole. */
#ifdef SPARES_REGISTERS
/* Given the plain form below, AMD's compiler loads all the totals at once, and Intel's keeps each
 * one's address in registers throughout. This one has an address that they can't foresee. */
INLINE void flush_accumulators(float *acc, total *totals, bool is_first, bool is_last)
{
    if (is_first && is_last)
        return;
    volatile int zero = 0;
    volatile float4 *fours = (volatile float4 *)totals + zero;
    UNROLL
    for (int i = 0; i < ACCUMULATORS / 4; i++) {
        const float4 earlier = fours[i];
        const float4 four = vload4(i, acc) + (is_first ? 0 : earlier);
        vstore4(four, i, acc);
        fours[i] = four;
    }
}
#else
INLINE void flush_accumulators(float *acc, total *totals, bool is_first, bool is_last)
{
    if (!is_first) {
        UNROLL
        for (int i = 0; i < ACCUMULATORS; i++)
            acc[i] += totals[i];
    }
#ifndef TOTALS_IN_REGISTERS
    if (is_last)
        return;
#endif
    UNROLL
    for (int i = 0; i < ACCUMULATORS; i++)
        totals[i] = acc[i];
}
#endif
