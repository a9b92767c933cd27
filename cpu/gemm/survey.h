/* A survey of a GEMM's values, for a unit that takes subnormal numbers as zero. That unit's result
 * is kept only if no subnormal can have arisen, or none that matters. Otherwise it runs on
 * operands that are lifted by powers of two, which alpha undoes. Every element is seen,
 * however the GEMM is tiled. */
#ifndef PTL_CPU_GEMM_SURVEY_H
#define PTL_CPU_GEMM_SURVEY_H

#include "cpu/gemm/schedule.h"

#include <stdatomic.h>

/* The bits of the least magnitude in each bf16 operand, zeros aside, or else the least headroom. */
typedef struct ptl_cpu_survey {
    atomic_uint least_a, least_b;
    atomic_bool has_small_results;
} ptl_cpu_survey;

void ptl_cpu_start_survey(ptl_cpu_survey *survey);

/* Looks at the task's share of the operands. */
void ptl_cpu_survey_task(const ptl_cpu_task *task);

/* The same for one step, with no layout. Done just before packing, it costs no trip to memory. */
void ptl_cpu_survey_step(const ptl_cpu_task *task, ptl_cpu_range terms);

/* Its two halves, for a GEMM in which the unit surveys the other operand as it streams it. */
void ptl_cpu_survey_a(const ptl_cpu_task *task, ptl_cpu_range terms);
void ptl_cpu_survey_b(const ptl_cpu_task *task, ptl_cpu_range terms);

/* Lowers least_a or least_b to what was found. */
void ptl_cpu_note_least(atomic_uint *least, unsigned found);

typedef enum ptl_cpu_underflow {
    PTL_CPU_NO_UNDERFLOW,
    /* Products or sums may be flushed. Only results that are nearly as small can feel that. */
    PTL_CPU_TERMS_UNDERFLOW,
    PTL_CPU_FACTORS_UNDERFLOW, /* which a large partner could make matter to any result */
} ptl_cpu_underflow;

ptl_cpu_underflow ptl_cpu_judge_survey(const ptl_cpu_survey *survey, const ptl_gemm *gemm);

/* Sets has_small_results if the task's part of a finished, strided c has an element that flushed
 * terms could have changed. For a beta of 0. */
void ptl_cpu_survey_results(const ptl_cpu_task *task);

/* Sets the plan's lifts and lowers its alpha, given one survey of magnitudes and one of headroom.
 * Returns false if the values span so much of the range that something could overflow. */
bool ptl_cpu_choose_lifts(const ptl_cpu_survey *least, const ptl_cpu_survey *headroom,
                          ptl_cpu_gemm_plan *plan);

#endif
