/* Which loop and tile serve a side of the backward pass. Nothing here needs a driver. */
#ifndef PTL_CL_ATTENTION_BACKWARD_CONFIG_H
#define PTL_CL_ATTENTION_BACKWARD_CONFIG_H

#include "cl/attention/config.h"

/* As ptl_cl_attention_config_for(). One padded width serves both d and dv. */
ptl_cl_attention_config ptl_cl_backward_config_for(const ptl_cl_hardware *hardware,
                                                   const int64_t unit_local_bytes[PTL_CL_UNITS],
                                                   const ptl_cl_limits *limits,
                                                   const ptl_cl_attention_traits *traits,
                                                   bool for_keys);

ptl_cl_spec ptl_cl_backward_spec(const ptl_cl_hardware *hardware,
                                 const ptl_cl_attention_config *config,
                                 const ptl_cl_attention_traits *traits, bool for_keys);

/* The kernels of rows.cl. */
ptl_cl_spec ptl_cl_backward_rows_spec(bool has_many_tasks);

#endif
