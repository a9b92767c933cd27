#include "cpu/gemm/epilogue.h"

void ptl_cpu_add_floats(const ptl_cpu_unit *unit, float *from, float *to, int rows, int cols,
                        int64_t stride)
{
    const ptl_cpu_view terms = ptl_cpu_view_of_floats(from, stride);
    const ptl_cpu_view total = ptl_cpu_view_of_floats(to, stride);
    unit->add(&total, &terms, &total, rows, cols, false);
}

static void copy_floats(const ptl_cpu_plan *plan, const ptl_cpu_sums *sums, float *to,
                        int64_t to_stride)
{
    const ptl_cpu_view from = ptl_cpu_view_of_floats(sums->values, plan->sums_stride);
    plan->unit.pack(&from, sums->rows.count, sums->cols.count, to, to_stride);
}

static float *partial_at(const ptl_cpu_task *task, int64_t slice, int64_t row, int64_t col)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const int64_t matrix = task->batch * task->plan->slices + slice;
    return task->partials + (matrix * gemm->m + row) * gemm->n + col;
}

static void store_to_c(const ptl_cpu_task *task, const ptl_cpu_sums *sums, int64_t stride)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const ptl_matrix *c = &gemm->c;
    const ptl_cpu_view to =
        sums->block
            ? ptl_cpu_view_of_matrix(c, task->c_offset + sums->block->index * c->block_stride, 0, 0)
            : ptl_cpu_view_of_matrix(c, task->c_offset, sums->rows.first, sums->cols.first);
    const ptl_cpu_scale scale = {gemm->alpha, gemm->beta};
    task->plan->unit.store(sums->values, stride, sums->rows.count, sums->cols.count, scale, &to);
}

void ptl_cpu_store_sums(const ptl_cpu_task *task, const ptl_cpu_sums *sums)
{
    const ptl_cpu_plan *plan = task->plan;
    if (plan->slices == 1)
        store_to_c(task, sums, plan->sums_stride);
    else
        copy_floats(plan, sums, partial_at(task, task->slice, sums->rows.first, sums->cols.first),
                    plan->gemm.n);
}

ptl_cpu_upcoming ptl_cpu_destination(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range cols)
{
    const ptl_matrix *c = &task->plan->gemm.c;
    if (c->kind != PTL_STRIDED || c->col_stride != 1 || task->plan->slices > 1)
        return (ptl_cpu_upcoming){0};
    return ptl_cpu_upcoming_of(ptl_cpu_view_of_matrix(c, task->c_offset, rows.first, cols.first),
                               rows.count, cols.count);
}

void ptl_cpu_store_partials(const ptl_cpu_task *task)
{
    const ptl_cpu_plan *plan = task->plan;
    const ptl_cpu_range rows = task->rows;
    const ptl_cpu_range cols = task->cols;
    const ptl_cpu_sums total = {partial_at(task, 0, rows.first, cols.first), rows, cols, NULL};
    for (int64_t slice = 1; slice < plan->slices; slice++)
        ptl_cpu_add_floats(&plan->unit, partial_at(task, slice, rows.first, cols.first),
                           total.values, rows.count, cols.count, plan->gemm.n);
    store_to_c(task, &total, plan->gemm.n);
}

static float *carry_of(const ptl_cpu_plan *plan, const ptl_cpu_sums *sums)
{
    return sums->values + (plan->share.carry - plan->share.sums);
}

void ptl_cpu_save_carry(const ptl_cpu_task *task, const ptl_cpu_sums *sums)
{
    copy_floats(task->plan, sums, carry_of(task->plan, sums), task->plan->sums_stride);
}

void ptl_cpu_add_carry(const ptl_cpu_task *task, const ptl_cpu_sums *sums)
{
    const ptl_cpu_plan *plan = task->plan;
    ptl_cpu_add_floats(&plan->unit, carry_of(plan, sums), sums->values, sums->rows.count,
                       sums->cols.count, plan->sums_stride);
}

void ptl_cpu_clear_carry(const ptl_cpu_task *task)
{
    const ptl_cpu_share *share = &task->plan->share;
    memset(task->share + share->carry, 0, (size_t)(share->end - share->carry) * sizeof(float));
}

void ptl_cpu_move_to_carry(const ptl_cpu_task *task, const ptl_cpu_sums *sums)
{
    const ptl_cpu_plan *plan = task->plan;
    ptl_cpu_add_floats(&plan->unit, sums->values, carry_of(plan, sums), sums->rows.count,
                       sums->cols.count, plan->sums_stride);
    for (int row = 0; row < sums->rows.count; row++)
        memset(sums->values + row * plan->sums_stride, 0, (size_t)sums->cols.count * sizeof(float));
}
