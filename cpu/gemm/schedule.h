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

/* Those of b's or c's columns from `col` to `end` that one view reaches. */
typedef struct ptl_cpu_columns {
    ptl_cpu_view view;
    int count;
} ptl_cpu_columns;

static inline ptl_cpu_columns ptl_cpu_columns_at(const ptl_gemm *gemm, const ptl_matrix *matrix,
                                                 int64_t offset, int64_t row, int64_t col,
                                                 int64_t end)
{
    const int group = gemm->col_group;
    if (!group)
        return (ptl_cpu_columns){ptl_cpu_view_of_matrix(matrix, offset, row, col),
                                 (int)(end - col)};
    const int64_t within = col & (group - 1);
    offset += (col >> __builtin_ctz((unsigned)group)) * matrix->block_stride;
    return (ptl_cpu_columns){ptl_cpu_view_of_matrix(matrix, offset, row, within),
                             (int)ptl_min(end - col, group - within)};
}

#endif
