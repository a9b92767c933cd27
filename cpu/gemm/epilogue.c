#include "cpu/gemm/epilogue.h"

void ptl_cpu_add_floats(const ptl_cpu_unit *unit, float *from, float *to, int rows, int cols,
                        int64_t stride)
{
    const ptl_cpu_view terms = ptl_cpu_view_of_floats(from, stride);
    const ptl_cpu_view total = ptl_cpu_view_of_floats(to, stride);
    unit->add(&total, &terms, &total, rows, cols, false);
}

static void copy_floats(const ptl_cpu_gemm_plan *plan, const ptl_cpu_accumulators *acc, float *to,
                        int64_t to_stride)
{
    const ptl_cpu_view from = ptl_cpu_view_of_floats(acc->values, plan->acc_stride);
    plan->unit.pack(&from, acc->rows.count, acc->cols.count, to, to_stride);
}

static float *partial_at(const ptl_cpu_task *task, int64_t slice, int64_t row, int64_t col)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const int64_t matrix = task->batch * task->plan->slices + slice;
    return task->partials + (matrix * gemm->m + row) * gemm->n + col;
}

enum { BIAS_ROWS = 16, BIAS_COLS = 256 };

/* Widens a rectangle of the bias into `room`, but only once what it repeats. */
static ptl_cpu_view pack_bias(const ptl_cpu_task *task, int64_t offset, ptl_cpu_range rows,
                              ptl_cpu_range cols, float *room)
{
    const ptl_matrix *bias = &task->plan->gemm.bias;
    const ptl_cpu_view from = ptl_cpu_view_of_matrix(bias, offset, rows.first, cols.first);
    task->plan->unit.pack(&from, bias->row_stride ? rows.count : 1,
                          bias->col_stride ? cols.count : 1, room, BIAS_COLS);
    return (ptl_cpu_view){(char *)room, PORTILE_F32, bias->row_stride ? BIAS_COLS : 0,
                          bias->col_stride != 0};
}

/* Applies alpha, the bias and the activation to the accumulators, where they lie. */
static void activate(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc, int64_t stride)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const int64_t offset = gemm->bias.memory ? ptl_batch_offset(gemm, &gemm->bias, task->batch) : 0;
    float room[BIAS_ROWS * BIAS_COLS];
    room[0] = 0;
    ptl_cpu_view bias = {(char *)room, PORTILE_F32, 0, 0};
    for (int col = 0; col < acc->cols.count; col += BIAS_COLS) {
        const ptl_cpu_range cols =
            ptl_cpu_range_within(acc->cols.first + col, ptl_cpu_range_end(acc->cols), BIAS_COLS);
        for (int row = 0; row < acc->rows.count; row += BIAS_ROWS) {
            const ptl_cpu_range rows = ptl_cpu_range_within(
                acc->rows.first + row, ptl_cpu_range_end(acc->rows), BIAS_ROWS);
            if (gemm->bias.memory)
                bias = pack_bias(task, offset, rows, cols, room);
            task->plan->unit.activate(gemm->activation, acc->values + row * stride + col, stride,
                                      rows.count, cols.count, gemm->alpha, &bias);
        }
    }
}

static void finish_in_c(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc, int64_t stride)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const ptl_matrix *c = &gemm->c;
    ptl_cpu_scale scale = {gemm->alpha, gemm->beta};
    if (ptl_gemm_is_fused(gemm)) {
        activate(task, acc, stride);
        scale.alpha = 1;
    }
    ptl_cpu_epilogue_fn *epilogue = task->plan->unit.epilogue;
    if (acc->block) {
        const ptl_cpu_view to =
            ptl_cpu_view_of_matrix(c, task->c_offset + acc->block->index * c->block_stride, 0, 0);
        epilogue(acc->values, stride, acc->rows.count, acc->cols.count, scale, &to);
        return;
    }
    for (int done = 0; done < acc->cols.count;) {
        const ptl_cpu_columns to =
            ptl_cpu_columns_at(gemm, c, task->c_offset, acc->rows.first, acc->cols.first + done,
                               ptl_cpu_range_end(acc->cols));
        epilogue(acc->values + done, stride, acc->rows.count, to.count, scale, &to.view);
        done += to.count;
    }
}

void ptl_cpu_epilogue(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    if (plan->slices == 1)
        finish_in_c(task, acc, plan->acc_stride);
    else
        copy_floats(plan, acc, partial_at(task, task->slice, acc->rows.first, acc->cols.first),
                    plan->gemm.n);
}

ptl_cpu_upcoming ptl_cpu_destination(const ptl_cpu_task *task, ptl_cpu_range rows,
                                     ptl_cpu_range cols)
{
    const ptl_matrix *c = &task->plan->gemm.c;
    if (c->kind != PTL_STRIDED || c->col_stride != 1 || task->plan->slices > 1 ||
        task->plan->gemm.col_group)
        return (ptl_cpu_upcoming){0};
    return ptl_cpu_upcoming_of(ptl_cpu_view_of_matrix(c, task->c_offset, rows.first, cols.first),
                               rows.count, cols.count);
}

void ptl_cpu_store_partials(const ptl_cpu_task *task)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_cpu_range rows = task->rows;
    const ptl_cpu_range cols = task->cols;
    const ptl_cpu_accumulators total = {partial_at(task, 0, rows.first, cols.first), rows, cols,
                                        NULL};
    for (int64_t slice = 1; slice < plan->slices; slice++)
        ptl_cpu_add_floats(&plan->unit, partial_at(task, slice, rows.first, cols.first),
                           total.values, rows.count, cols.count, plan->gemm.n);
    finish_in_c(task, &total, plan->gemm.n);
}

static float *carry_of(const ptl_cpu_gemm_plan *plan, const ptl_cpu_accumulators *acc)
{
    return acc->values + (plan->share.carry - plan->share.acc);
}

void ptl_cpu_save_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc)
{
    copy_floats(task->plan, acc, carry_of(task->plan, acc), task->plan->acc_stride);
}

void ptl_cpu_add_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    ptl_cpu_add_floats(&plan->unit, carry_of(plan, acc), acc->values, acc->rows.count,
                       acc->cols.count, plan->acc_stride);
}

void ptl_cpu_clear_carry(const ptl_cpu_task *task)
{
    const ptl_cpu_share *share = &task->plan->share;
    memset(task->share + share->carry, 0, (size_t)(share->end - share->carry) * sizeof(float));
}

void ptl_cpu_move_to_carry(const ptl_cpu_task *task, const ptl_cpu_accumulators *acc)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    ptl_cpu_add_floats(&plan->unit, acc->values, carry_of(plan, acc), acc->rows.count,
                       acc->cols.count, plan->acc_stride);
    for (int row = 0; row < acc->rows.count; row++)
        memset(acc->values + row * plan->acc_stride, 0, (size_t)acc->cols.count * sizeof(float));
}
