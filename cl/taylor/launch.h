/* The sweeps that make up each operation. */
#ifndef PTL_CL_TAYLOR_LAUNCH_H
#define PTL_CL_TAYLOR_LAUNCH_H

#include "sweep.h"

portile_status ptl_cl_launch_taylor(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                    const ptl_taylor *problem);
portile_status ptl_cl_launch_taylor_backward(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                             const ptl_taylor_backward *problem);
portile_status ptl_cl_launch_k_cross_backward(ptl_cl_call *call, const ptl_cl_taylor_programs *with,
                                              const ptl_k_cross_backward *problem);

#endif
