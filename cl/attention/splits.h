/* How a tile's keys are split: to fill the device, to keep sums accurate and launches short.
 *
 * Any packed sequence may have nearly all the keys. Splitting every tile for that would make a
 * batch of short ones slow, so the long ones have a second pass, which usually finds none. */
#ifndef PTL_CL_ATTENTION_SPLITS_H
#define PTL_CL_ATTENTION_SPLITS_H

#include "plan.h"

/* The most keys of a sequence in the first pass, or 0 if one pass serves. `p` has its tiles. */
int ptl_cl_short_keys(const ptl_cl_device *device, const ptl_attention *problem,
                      const ptl_cl_attention_plan *plan, const ptl_cl_attention *p);

/* Completes a pass that has its tiles, for at most so many sequences. Returns the bytes of work
 * space that it needs. */
int64_t ptl_cl_split_keys(const ptl_cl_device *device, const ptl_attention *problem,
                          const ptl_cl_attention_plan *plan, int64_t sequences,
                          ptl_cl_attention_pass *pass);

#endif
