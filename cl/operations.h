/* The operations' entries in the dispatch table. `state` is the ptl_cl_device. */
#ifndef PTL_CL_OPERATIONS_H
#define PTL_CL_OPERATIONS_H

#include "src/core/backend.h"

#define X(name) PTL_DECLARE_ENTRY(ptl_cl_run_##name, name);
PTL_FOR_EACH_ENTRY(X)
#undef X

#endif
