/* From a problem to the kernels' arguments: its traits, its tiles, and how its keys are split. */
#ifndef PTL_CL_ATTENTION_PLAN_H
#define PTL_CL_ATTENTION_PLAN_H

#include "arguments.h"
#include "cl/runtime/device.h"
#include "config.h"

typedef struct ptl_cl_attention_plan {
    ptl_cl_attention_traits traits;
    ptl_cl_attention_config config;
    ptl_cl_attention arguments;
    int64_t tasks;
    int64_t round_tasks; /* whose partial results the work space holds at once */
    int64_t workspace_bytes;
    double task_steps; /* at most */
    double task_cost;  /* see ptl_cl_launch */
} ptl_cl_attention_plan;

ptl_cl_attention_traits ptl_cl_attention_traits_of(const ptl_attention *problem);

/* Fills in the rest of a plan that has its traits and its config. */
void ptl_cl_plan_attention(const ptl_cl_device *device, const ptl_attention *problem,
                           ptl_cl_attention_plan *plan);

#endif
