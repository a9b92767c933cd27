/* How a tile's keys are split: to fill the device, to keep sums accurate and launches short.
 *
 * Any packed sequence may have nearly all the keys. Splitting every tile for that would make a
 * batch of short ones slow, so the long ones have a second pass, which usually finds none. */
#ifndef PTL_CL_ATTENTION_PASSES_H
#define PTL_CL_ATTENTION_PASSES_H

#include "plan.h"

/* Fills in the rest of a plan that has its traits and its config. */
void ptl_cl_plan_attention(const ptl_cl_device *device, const ptl_attention *problem,
                           ptl_cl_attention_plan *plan);

#endif
