/* Rounding errors grow with a running sum, and tensor cores always round it toward zero. So a long
 * sum is taken in stretches that each start from zero and are flushed into totals. */

/* Hopper's units flush often, and have registers to spare beside a small part. Elsewhere volatile
 * keeps the totals, which are seldom touched, from taking any. */
#if SUMS <= 64 && defined(SM_90A)
#define TOTALS_IN_REGISTERS
#endif
#ifdef TOTALS_IN_REGISTERS
typedef float total;
#else
typedef volatile float total;
#endif

INLINE void clear_sums(float *sums)
{
    UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = 0;
}

/* After the last stretch, `sums` holds the whole. */
INLINE void flush_sums(float *sums, total *totals, bool is_first, bool is_last)
{
    if (!is_first) {
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] += totals[i];
    }
#ifndef TOTALS_IN_REGISTERS
    if (is_last)
        return;
#endif
    UNROLL
    for (int i = 0; i < SUMS; i++)
        totals[i] = sums[i];
}
