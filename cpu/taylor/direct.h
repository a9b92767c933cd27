/* The block meets the lanes directly: every pair of tokens gets its weight. Each function adds to
 * the lanes' results. If `is_diagonal`, both are the same chunk of a causal problem. */
#ifndef PTL_CPU_TAYLOR_DIRECT_H
#define PTL_CPU_TAYLOR_DIRECT_H

#include "cpu/taylor/work.h"

/* Adds w times (v, 1) to `sums`. */
void ptl_cpu_taylor_weigh_keys(const ptl_cpu_taylor_work *work, float scale, bool is_diagonal);

/* The lanes are queries, with d_out for their values, and u is v.d_out. Adds t*u*k to d_by_values
 * and t*k to d_by_lasts, and gives each lane's sum of w and of w*u to the arrays. */
void ptl_cpu_taylor_differentiate_queries(const ptl_cpu_taylor_work *work, float scale,
                                          bool is_diagonal, float *weights, float *products);

/* The lanes are keys, the block's values are (g, h), and u is g.v + h. Adds w*g to `sums`, and
 * t*u*q to d_by_lasts. */
void ptl_cpu_taylor_differentiate_keys(const ptl_cpu_taylor_work *work, float scale,
                                       bool is_diagonal);

#endif
