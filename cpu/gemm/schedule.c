#include "cpu/gemm/schedule.h"

/* Takes the lowest digit off `number`. Batches of small GEMMs would feel needless divisions. */
static int64_t take_digit(int64_t *number, int64_t base)
{
    if (base == 1)
        return 0;
    const int64_t digit = *number % base;
    *number /= base;
    return digit;
}

void ptl_cpu_locate_task(ptl_cpu_task *task, int64_t number)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_gemm *gemm = &plan->gemm;
    /* Under a sparse a, tasks that can use the same packed b follow each other. */
    const bool goes_down = plan->schedule == PTL_CPU_SPARSE_A;
    const int64_t first = take_digit(&number, goes_down ? plan->tiles_down : plan->spans_across);
    const int64_t second = take_digit(&number, goes_down ? plan->spans_across : plan->tiles_down);
    const int64_t col = (goes_down ? second : first) * plan->span_cols;
    const int64_t row = (goes_down ? first : second) * plan->tile_rows;
    task->cols = ptl_cpu_range_within(col, gemm->n, plan->tile_cols);
    task->end_col = ptl_min(col + plan->span_cols, gemm->n);
    task->rows = ptl_cpu_range_within(row, gemm->m, plan->tile_rows);
    task->slice = take_digit(&number, plan->slices);
    task->first_k = task->slice * plan->slice_depth;
    task->end_k = task->first_k + ptl_min(plan->slice_depth, gemm->k - task->first_k);

    task->batch = number;
    if (gemm->k > 0) {
        task->a_offset = ptl_batch_offset(gemm, &gemm->a, number);
        task->b_offset = ptl_batch_offset(gemm, &gemm->b, number);
    }
    task->c_offset = ptl_batch_offset(gemm, &gemm->c, number);
    if (plan->is_small && gemm->batch_rank > 0) {
        const int64_t length = gemm->batch_shape[gemm->batch_rank - 1];
        task->batches_in_line = length - 1 - number % length;
    }
    if (plan->pattern) {
        const int64_t head = take_digit(&number, plan->pattern->heads);
        task->line_starts = plan->pattern->starts + head * plan->pattern->lines;
    }
}

void ptl_cpu_locate_next_task(ptl_cpu_task *task)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    if (task->batches_in_line == 0) {
        ptl_cpu_locate_task(task, task->batch + 1);
        return;
    }
    const int last = gemm->batch_rank - 1;
    task->batch++;
    task->batches_in_line--;
    task->a_offset += gemm->a.batch_strides[last];
    task->b_offset += gemm->b.batch_strides[last];
    task->c_offset += gemm->c.batch_strides[last];
}
