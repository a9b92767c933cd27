#ifndef PTL_CL_ATTENTION_BACKWARD_SELF_TEST_H
#define PTL_CL_ATTENTION_BACKWARD_SELF_TEST_H

#include "launch.h"

/* As ptl_cl_test_attention(), for a side's program. Only the round's programs are used. */
portile_status ptl_cl_test_backward(ptl_cl_device *device, const ptl_cl_backward_round *round,
                                    const ptl_cl_side *side);

#endif
