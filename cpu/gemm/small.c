#include "cpu/gemm/small.h"

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/operand.h"
#include "cpu/gemm/survey.h"

enum { GEMMS_AHEAD = 2 };

/* A later matrix of the batch, if it is one stretch of memory. */
static ptl_cpu_upcoming later_matrix(const ptl_gemm *gemm, const ptl_matrix *matrix, int64_t offset,
                                     int64_t rows, int64_t cols)
{
    const int64_t stride = matrix->batch_strides[gemm->batch_rank - 1];
    const bool is_packed = (matrix->col_stride == 1 && matrix->row_stride == cols) ||
                           (matrix->row_stride == 1 && matrix->col_stride == rows);
    if (!is_packed || stride == 0)
        return (ptl_cpu_upcoming){0};
    return ptl_cpu_upcoming_of(ptl_cpu_view_of_matrix(matrix, offset + GEMMS_AHEAD * stride, 0, 0),
                               1, (int)(rows * cols));
}

static void look_ahead(const ptl_cpu_task *task)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const ptl_cpu_upcoming a = later_matrix(gemm, &gemm->a, task->a_offset, gemm->m, gemm->k);
    const ptl_cpu_upcoming b = later_matrix(gemm, &gemm->b, task->b_offset, gemm->k, gemm->n);
    const ptl_cpu_upcoming c = later_matrix(gemm, &gemm->c, task->c_offset, gemm->m, gemm->n);
    ptl_cpu_prefetch(&a, 0, 1);
    ptl_cpu_prefetch(&b, 0, 1);
    ptl_cpu_prefetch(&c, 0, 1);
}

static bool has_rows_of_floats(const ptl_matrix *matrix)
{
    return matrix->dtype == PORTILE_F32 && matrix->col_stride == 1 &&
           matrix->memory->origin % sizeof(float) == 0;
}

static void run_in_place(const ptl_cpu_task *task)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    task->plan->unit.multiply_in_place(&(ptl_cpu_small_gemm){
        .a = (const float *)gemm->a.memory->handle + task->a_offset,
        .b = (const float *)gemm->b.memory->handle + task->b_offset,
        .c = (float *)gemm->c.memory->handle + task->c_offset,
        .a_stride = gemm->a.row_stride,
        .b_stride = gemm->b.row_stride,
        .c_stride = gemm->c.row_stride,
        .rows = task->rows.count,
        .cols = task->cols.count,
        .depth = task->plan->step_depth,
        .scale = {gemm->alpha, gemm->beta},
    });
}

static void run_packed(const ptl_cpu_task *task)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_matrix *a = &plan->gemm.a;
    const ptl_cpu_range terms = {0, plan->step_depth};
    const ptl_cpu_accumulators acc = {task->share + plan->share.acc, task->rows, task->cols, NULL};
    ptl_cpu_chunk chunk;
    chunk.cols = task->cols;
    if (plan->unit.least_magnitude)
        ptl_cpu_survey_step(task, terms);
    ptl_cpu_pack_b(task, terms, &chunk);

    ptl_cpu_strip strip = {
        .run_depth = chunk.run_depth, .acc = acc.values, .acc_stride = plan->acc_stride};
    if (has_rows_of_floats(a)) {
        strip.values = (const float *)a->memory->handle + task->a_offset;
        strip.stride = a->row_stride;
    } else {
        ptl_cpu_pack_a(task, task->rows, terms, task->share + plan->share.packed_a);
        strip.values = task->share + plan->share.packed_a;
        strip.stride = plan->a_stride;
    }
    for (int left = task->rows.count; left > 0; left -= strip.rows) {
        strip.values += strip.rows * strip.stride;
        strip.acc += strip.rows * strip.acc_stride;
        strip.rows = ptl_cpu_strip_rows(left, plan->unit.tile.mr);
        plan->unit.multiply(&strip, chunk.panels, chunk.panel_count);
    }
    ptl_cpu_epilogue(task, &acc);
}

void ptl_cpu_run_small_tasks(ptl_cpu_task *task, int64_t first, int64_t end)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const bool is_in_place = task->plan->unit.multiply_in_place && has_rows_of_floats(&gemm->a) &&
                             has_rows_of_floats(&gemm->b) && has_rows_of_floats(&gemm->c) &&
                             !ptl_gemm_is_fused(gemm);
    ptl_cpu_locate_task(task, first);
    for (int64_t number = first; number < end; number++) {
        if (number > first)
            ptl_cpu_locate_next_task(task);
        if (task->batches_in_line >= GEMMS_AHEAD)
            look_ahead(task);
        if (is_in_place)
            run_in_place(task);
        else
            run_packed(task);
    }
}
