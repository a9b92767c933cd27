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

INLINE void check_values(const ptl_cl_attention *p, __local pipeline *shared)
{
    const int item = GROUP_ITEM % CHECKING_ITEMS;
    for (cursor at = {0, 0};; advance(&at)) {
        await_phase(SHARED(&shared->unchecked[at.stage]), at.phase);
        check c = shared->checks[at.stage];
        if (c.step.count == 0)
            return;
        if (any_checker(clear_non_finite(shared->values[c.stage], sizeof *shared->values, item,
                                         CHECKING_ITEMS))) {
            const row_source rows = {c.values, 0, p->v.row_stride, 1, c.step.count, p->cols};
            mark_non_finite(&rows, &shared->found[c.stage], item, CHECKING_ITEMS);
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
