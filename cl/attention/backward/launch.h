/* Queues the backward pass for as many heads and sequences as the work space has statistics for. */
#ifndef PTL_CL_ATTENTION_BACKWARD_LAUNCH_H
#define PTL_CL_ATTENTION_BACKWARD_LAUNCH_H

#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "sides.h"

typedef struct ptl_cl_backward_round {
    ptl_attention_backward problem;
    int first_head; /* of the queries, among the layout's */
    /* The programs of rows.cl and, if the queries are packed, combine.cl. */
    const ptl_cl_program *rows, *starts;
    int items; /* that both allow */
} ptl_cl_backward_round;

/* `sides` have their programs, and get their plans here. */
portile_status ptl_cl_launch_backward(ptl_cl_call *call, const ptl_cl_backward_round *round,
                                      ptl_cl_side *sides, int count);

#endif
