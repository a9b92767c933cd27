/* Finds the queries whose answers from a state can't be trusted, as their features cancel or
 * overflow. See src/core/taylor.h. A NaN or Inf in the inputs raises no doubt. */
#ifndef PTL_CPU_TAYLOR_DOUBT_H
#define PTL_CPU_TAYLOR_DOUBT_H

#include "cpu/taylor/state.h"

typedef struct ptl_cpu_taylor_doubts {
    bool are_possible;
    /* What the state's rounding errors are in proportion to; Inf where something overflowed. */
    float risks[PTL_CPU_TAYLOR_CHUNK];
    bool is_doubtful[PTL_CPU_TAYLOR_CHUNK];
} ptl_cpu_taylor_doubts;

/* Sets the risks if doubts are possible. `denominators` has only the state's part so far. */
void ptl_cpu_taylor_assess(const ptl_cpu_taylor_work *work, const ptl_cpu_taylor_state *state,
                           const float *denominators, ptl_cpu_taylor_doubts *doubts);

/* Given the whole denominators, returns whether any lane is doubtful, and only then says which. */
bool ptl_cpu_taylor_find_doubts(const ptl_cpu_taylor_work *work, const float *denominators,
                                float most_cancellation, ptl_cpu_taylor_doubts *doubts);

#endif
