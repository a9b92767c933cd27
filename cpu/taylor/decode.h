/* A few tokens against the caller's state. Panels would be nearly empty, so each token is taken
 * alone, and one pass over the state where it lies both answers the queries and adds the keys. */
#ifndef PTL_CPU_TAYLOR_DECODE_H
#define PTL_CPU_TAYLOR_DECODE_H

#include "cpu/taylor/sweep.h"

bool ptl_cpu_taylor_is_decoding(const ptl_taylor *problem);

/* All the work on one tile, as the `finish` of a sweep that sums nothing. */
void ptl_cpu_taylor_decode(ptl_cpu_taylor_task *task, float *no_state);

#endif
