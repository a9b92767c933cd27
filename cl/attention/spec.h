/* The programs of fused attention. */
#ifndef PTL_CL_ATTENTION_SPEC_H
#define PTL_CL_ATTENTION_SPEC_H

#include "config.h"

ptl_cl_spec ptl_cl_attention_spec(const ptl_cl_hardware *hardware,
                                  const ptl_cl_attention_config *config,
                                  const ptl_cl_attention_traits *traits);

/* The kernels of combine.cl. */
ptl_cl_spec ptl_cl_combine_spec(bool has_many_tasks);

#endif
