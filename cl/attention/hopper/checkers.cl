/* The warps that look for NaN and Inf in the values of steps that hide keys: see non_finite.cl. */
#pragma once

#include "cl/attention/hopper/stages.cl"

/* A barrier for the checking warps, that also tells whether the condition holds for any. */
INLINE bool any_checker(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "bar.red.or.pred holds, %1, %2, holds;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds)
                     : "n"(CHECK_BARRIER), "n"(CHECKING_ITEMS)
                     : "memory");
    return holds;
}

INLINE void mark_and_clear(__local uint4 *values, __local marks *found, int item)
{
    NO_UNROLL
    for (uint i = item; i < KEYS * COL_FRAGMENTS; i += CHECKING_ITEMS) {
        const uint key = i / COL_FRAGMENTS, fragment = i % COL_FRAGMENTS;
        uint word = 0;
        UNROLL
        for (int j = 0; j < 2; j++) {
            __local uint4 *chunk =
                values +
                (fragment / 4 * STRIP_BYTES(KEYS) + swizzled(8, key, fragment % 4 * 2 + j)) / 16;
            const uint4 words = *chunk;
            word |= (marks_of(words.lo) | marks_of(words.hi) << 4) << 8 * j;
            *chunk = finite_only(words);
        }
        found->words[key][fragment] = word;
    }
}

INLINE void check_values(__local pipeline *shared)
{
    const int item = GROUP_ITEM % CHECKING_ITEMS;
    for (cursor at = {0, 0};; advance(&at)) {
        await_phase(SHARED(&shared->unchecked[at.stage]), at.phase);
        check c = shared->checks[at.stage];
        if (c.step.count == 0)
            return;
        if (any_checker(finds_non_finite(shared->values[c.stage], sizeof *shared->values, item,
                                         CHECKING_ITEMS))) {
            mark_and_clear(shared->values[c.stage], &shared->found[c.stage], item);
            publish_local_writes();
            any_checker(true);
        } else {
            c.step.count = 0;
        }
        if (item == 0) {
            shared->dirty_steps[c.stage] = c.step;
            arrive(SHARED(&shared->v.full[c.stage]));
        }
    }
}
