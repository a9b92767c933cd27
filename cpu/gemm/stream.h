/* A GEMM with few rows or columns takes as long as reading its large operand. That operand is
 * therefore not packed, but streamed past the small one by the unit, which surveys it on the way.
 * It is a if the terms of a sum lie side by side in it, and otherwise b. */
#ifndef PTL_CPU_GEMM_STREAM_H
#define PTL_CPU_GEMM_STREAM_H

#include "cpu/gemm/schedule.h"

/* Call once a step. Surveys and packs the small operand. */
void ptl_cpu_pack_for_stream(const ptl_cpu_task *task, ptl_cpu_range terms);

/* Multiplies one band of the task's rows into `acc`. */
void ptl_cpu_stream_band(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_range terms,
                         float *acc, bool accumulate);

#endif
