/* The schedule: which part of the GEMM a task covers. */
#ifndef PTL_CPU_GEMM_SCHEDULE_H
#define PTL_CPU_GEMM_SCHEDULE_H

#include "cpu/gemm/plan.h"

typedef struct ptl_cpu_task {
    const ptl_cpu_gemm_plan *plan;
    float *share;    /* the worker's part of the work space */
    float *partials; /* (batch, slice, m, n), if the plan has several slices */
    struct ptl_cpu_survey *survey;
    int64_t batch, slice;
    int64_t batches_in_line; /* that follow this one along the last batch axis, if is_small */
    int64_t a_offset, b_offset, c_offset;
    ptl_cpu_range rows, cols;
    int64_t end_col; /* beyond `cols` if the task spans several tiles of a sparse c */
    int64_t first_k, end_k;
    const int32_t *line_starts; /* of this head, if the plan has a pattern */
} ptl_cpu_task;

/* Fills in all that follows `survey`, for the task with this number. */
void ptl_cpu_locate_task(ptl_cpu_task *task, int64_t number);

/* The same for the task that follows, under a plan that is_small. */
void ptl_cpu_locate_next_task(ptl_cpu_task *task);

#endif
