/* A small model of what a plan costs, in cycles of one compute unit. It only has to rank plans. */
#ifndef PTL_CL_GEMM_COST_H
#define PTL_CL_GEMM_COST_H

#include "plan_data.h"

/* The terms of the longest sum that a work-group takes. */
int64_t ptl_cl_longest_sum(const ptl_gemm *gemm, const ptl_cl_plan *plan);

/* The time of a tile with so many terms, as a launch's group_cost. */
double ptl_cl_tile_cost(const ptl_tile *tile, int64_t terms);

double ptl_cl_estimate_cycles(const ptl_cl_hardware *hardware, const ptl_cl_problem *problem,
                              const ptl_cl_plan *plan);

/* A 16-bit plan's cycles on the scale of fma's, whose rates suppose 128 lanes on any chip. */
double ptl_cl_cycles_beside_fma(const ptl_cl_hardware *hardware, const ptl_cl_plan *plan);

/* For scaled copies that take so many bytes. */
double ptl_cl_scaling_cycles(int64_t bytes, int parts, double compute_units);

#endif
