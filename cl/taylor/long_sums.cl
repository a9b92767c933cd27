/* Errors grow with a running sum, so a long one is put aside from time to time and starts anew. */
#pragma once

#include "cl/taylor/tokens.cl"

/* In terms. */
#define LONGEST_SUM (CAN_SUM_APART ? 1024 : 256)

/* An array for a rare path, which must stay out of registers. Intel's compiler takes even a
 * volatile one into them, unless it is large and its indices are unknown. `veil` is such a 0. */
#ifdef INTEL_SUB_GROUP
#define IN_MEMORY(name, count, veil) \
    volatile float name##_room[256]; \
    volatile float *name = name##_room + (veil)
#else
#define IN_MEMORY(name, count, veil) volatile float name[count]
#endif

/* Moves the sums to the totals, or with `is_last` the totals to the sums. */
INLINE void exchange_totals(volatile float *totals, float *sums, int count, bool has_totals,
                            bool is_last)
{
    if (has_totals) {
        UNROLL_ON_GPU
        for (int i = 0; i < count; i++)
            sums[i] += totals[i];
    }
    UNROLL_ON_GPU
    for (int i = 0; i < count; i++) {
        totals[i] = sums[i];
        sums[i] = is_last ? sums[i] : 0;
    }
}

/* After each step of a loop that asks for sums APART, for the unit that can't give them. A loop may
 * continue the totals of an earlier one, and leave them for a later one. */
INLINE void limit_running_sums(volatile float *totals, float *sums, int count, uint steps,
                               bool has_earlier, bool is_last, bool has_later)
{
    const bool has_totals = has_earlier || steps > LONGEST_SUM / STEP;
    if (!CAN_SUM_APART && (is_last ? has_totals || has_later : steps % (LONGEST_SUM / STEP) == 0))
        exchange_totals(totals, sums, count, has_totals, is_last);
}
