/* The traces that tiny columns of k leave in the caller's state: see src/core/taylor_marks.h. */
#ifndef PTL_CPU_TAYLOR_TRACES_H
#define PTL_CPU_TAYLOR_TRACES_H

#include "cpu/taylor/keys.h"

/* Once the tile's keys are in that state. It reads each column of k whose squares sum to 0. */
void ptl_cpu_taylor_leave_traces(const ptl_cpu_taylor_keys *keys, const ptl_cpu_taylor_work *work);

#endif
