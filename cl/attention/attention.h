#ifndef PTL_CL_ATTENTION_ATTENTION_H
#define PTL_CL_ATTENTION_ATTENTION_H

#include "cl/runtime/spec.h"
#include "src/core/attention.h"

portile_status ptl_cl_run_attention(void *state, const ptl_attention *problem,
                                    const portile_cl_events *events);

portile_status ptl_cl_run_attention_backward(void *state, const ptl_attention_backward *problem,
                                             const portile_cl_events *events);

extern const ptl_cl_spec ptl_cl_merge_spec;

portile_status ptl_cl_run_merge_attention(void *state, const ptl_merge_attention *problem,
                                          const portile_cl_events *events);

#endif
