#ifndef PTL_CL_SOFTMAX_RELATIVE_H
#define PTL_CL_SOFTMAX_RELATIVE_H

#include "cl/runtime/call.h"

/* Writes a d_rel_logits that several rows share, and not `out`. */
portile_status ptl_cl_sum_relative(ptl_cl_call *call, const ptl_softmax *problem);

#endif
