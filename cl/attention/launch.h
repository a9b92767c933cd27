#ifndef PTL_CL_ATTENTION_LAUNCH_H
#define PTL_CL_ATTENTION_LAUNCH_H

#include "cl/runtime/call.h"
#include "cl/runtime/program.h"
#include "plan.h"

/* Queues the plan's tasks on `loop`, with the small kernels that go before and after them. */
portile_status ptl_cl_launch_attention(ptl_cl_call *call, const ptl_attention *problem,
                                       ptl_cl_attention_plan *plan, const ptl_cl_program *loop);

/* Queues sequences.cl for the pass `p`, if anything is packed. `helpers` is combine.cl's program.
 */
portile_status ptl_cl_lay_out_sequences(ptl_cl_call *call, const ptl_attention *problem,
                                        const ptl_cl_attention *p, const ptl_cl_program *helpers,
                                        int items);

#endif
