/* A decoded token takes one launch, and no work space: see decode.cl. */
#ifndef PTL_CL_TAYLOR_DECODE_H
#define PTL_CL_TAYLOR_DECODE_H

#include "cl/runtime/call.h"

/* Launches nothing, and leaves `*is_done` false, unless the problem and the driver suit it. */
portile_status ptl_cl_try_decoding(ptl_cl_call *call, const ptl_taylor *problem, bool *is_done);

#endif
