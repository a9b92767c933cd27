/* A row's state after some of its keys, and the way from states to results. A state is `cols` sums
 * of weights times values, then a base, then the sum of the weights. A weight is exp(logit - base).
 */
#ifndef PTL_CPU_ATTENTION_STATE_H
#define PTL_CPU_ATTENTION_STATE_H

#include "cpu/attention/sequence.h"
#include "cpu/units/unit.h"

#include <float.h>

/* The base before any key. Being finite, it needs no special case when every logit is -Inf. */
#define PTL_CPU_LEAST_BASE (-FLT_MAX)

static inline int64_t ptl_cpu_state_floats(int cols)
{
    return (cols + 2 + 3) & -4;
}

/* Both skip a state whose sum of weights is 0, without reading the rest of it. */
void ptl_cpu_add_states(const float *from, int rows, int cols, float *to);
void ptl_cpu_write_results(const ptl_cpu_row_block *block, const ptl_cpu_unit *unit, int first_row,
                           int rows, const float *states);

void ptl_cpu_clear_states(int rows, int cols, float *states);

#endif
