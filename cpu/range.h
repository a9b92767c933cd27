/* A look at a product's values, for a unit that takes subnormal numbers as zero. Its result stands
 * only if none can have arisen. Every element is seen once, however the product is tiled. */
#ifndef PTL_CPU_RANGE_H
#define PTL_CPU_RANGE_H

#include "cpu/schedule.h"

#include <stdatomic.h>

/* The bits of the least magnitude in each bf16 operand, zeros aside. */
typedef struct ptl_cpu_survey {
    atomic_uint least_a, least_b;
} ptl_cpu_survey;

void ptl_cpu_start_survey(ptl_cpu_survey *survey);

/* Looks at the task's share of the operands. */
void ptl_cpu_survey_task(const ptl_cpu_task *task);

/* The same for one step, with no layout. Done just before packing, it costs no trip to memory. */
void ptl_cpu_survey_step(const ptl_cpu_task *task, ptl_cpu_range terms);

bool ptl_cpu_may_meet_subnormals(const ptl_cpu_survey *survey, const ptl_product *product);

#endif
