#include "cpu/gemm/sparse_a.h"

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/operand.h"

enum {
    MAX_BLOCKS = PTL_CPU_MAX_HELD_TERMS / PTL_CPU_SMALLEST_BLOCK, /* in a block row */
    MAX_RUN_DEPTH = 32, /* a deeper block makes several runs, to spread the prefetches */
};

static ptl_cpu_held_b *held_b(const ptl_cpu_gemm_plan *plan, float *share)
{
    return (ptl_cpu_held_b *)(share + plan->share.held_b);
}

void ptl_cpu_forget_held_b(const ptl_cpu_gemm_plan *plan, float *share)
{
    held_b(plan, share)->first_col = -1;
}

/* Empty beyond the last. */
static ptl_cpu_blocks blocks_at(const ptl_cpu_task *task, int64_t row)
{
    const ptl_pattern *pattern = task->plan->pattern;
    const int32_t *start = task->line_starts + row / pattern->block;
    return (ptl_cpu_blocks){.first = pattern->blocks + start[0],
                            .count = row < task->plan->gemm.m ? start[1] - start[0] : 0};
}

static ptl_cpu_view view_of_block(const ptl_cpu_task *task, ptl_block stored, int row)
{
    const ptl_matrix *a = &task->plan->gemm.a;
    return ptl_cpu_view_of_matrix(a, task->a_offset + stored.index * a->block_stride, row, 0);
}

static void pack_missing_rows_of_b(const ptl_cpu_task *task, ptl_cpu_blocks blocks)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int block = plan->pattern->block;
    bool *has_rows = held_b(plan, task->share)->has_rows;
    for (const ptl_block *stored = blocks.first; stored < blocks.first + blocks.count; stored++) {
        const ptl_cpu_range terms = {(int64_t)stored->position * block, block};
        if (!has_rows[stored->position])
            ptl_cpu_pack_strided_b(task, terms, task->cols,
                                   task->share + terms.first * plan->unit.tile.nr);
        has_rows[stored->position] = true;
    }
}

/* Lists where `rows` go in c, and what the next block row will read. Returns the list's length. */
static int list_upcoming(const ptl_cpu_task *task, ptl_cpu_range rows, ptl_cpu_upcoming *list)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const int block = rows.count;
    const bool *has_rows = held_b(task->plan, task->share)->has_rows;
    const bool is_one_stretch = (gemm->a.row_stride == block && gemm->a.col_stride == 1) ||
                                (gemm->a.row_stride == 1 && gemm->a.col_stride == block);
    const ptl_cpu_blocks next = blocks_at(task, ptl_cpu_range_end(rows));
    int count = 0;
    list[count++] = ptl_cpu_destination(task, rows, task->cols);
    for (const ptl_block *stored = next.first; stored < next.first + next.count; stored++) {
        if (is_one_stretch)
            list[count++] = ptl_cpu_upcoming_of(view_of_block(task, *stored, 0), 1, block * block);
        if (has_rows[stored->position])
            continue;
        const ptl_cpu_view b = ptl_cpu_view_of_matrix(
            &gemm->b, task->b_offset, (int64_t)stored->position * block, task->cols.first);
        list[count++] = ptl_cpu_upcoming_of(b, block, task->cols.count);
    }
    return count;
}

/* A step's blocks of f32 are used where they lie if they follow each other in memory. */
static bool is_used_in_place(const ptl_matrix *a, int block)
{
    return a->dtype == PORTILE_F32 && a->memory->origin % sizeof(float) == 0 &&
           a->col_stride == 1 && a->row_stride == block &&
           a->block_stride == (int64_t)block * block;
}

/* Adds one step's blocks to the sums of the strip that starts at `row` of each. */
static void multiply_step(const ptl_cpu_task *task, ptl_cpu_blocks blocks, int row,
                          ptl_cpu_strip strip)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int block = plan->pattern->block;
    const bool is_in_place =
        blocks.count > 0 && is_used_in_place(&plan->gemm.a, block) &&
        blocks.first[blocks.count - 1].index - blocks.first->index == blocks.count - 1;
    float *packed = task->share + plan->share.packed_a;
    strip.values =
        is_in_place ? (const float *)view_of_block(task, *blocks.first, row).data : packed;
    strip.stride = is_in_place ? block : plan->a_stride;

    int starts_in_a[MAX_BLOCKS];
    int starts_in_b[MAX_BLOCKS];
    int runs = 0;
    for (int i = 0; i < blocks.count; i++) {
        for (int k = 0; k < block; k += strip.run_depth, runs++) {
            starts_in_a[runs] = i * block * (is_in_place ? block : 1) + k;
            starts_in_b[runs] = blocks.first[i].position * block + k;
        }
        if (!is_in_place) {
            const ptl_cpu_view from = view_of_block(task, blocks.first[i], row);
            plan->unit.pack(&from, strip.rows, block, packed + (int64_t)i * block, plan->a_stride);
        }
    }
    strip.starts_in_b = starts_in_b;

    ptl_cpu_panel panels[PTL_CPU_MAX_PANELS];
    int count = 0;
    for (int col = 0; col < task->cols.count; col += plan->panel_cols, count++)
        panels[count] =
            (ptl_cpu_panel){task->share + count * plan->panel_stride, starts_in_a, runs, col,
                            (int)ptl_min(plan->panel_cols, task->cols.count - col)};
    plan->unit.multiply_sparse_a(&strip, panels, count);
}

/* The first step opens the sums. Later ones run only where there are blocks. */
static void multiply_strip(const ptl_cpu_task *task, ptl_cpu_blocks left, int row,
                           ptl_cpu_strip strip)
{
    const int per_step = task->plan->step_depth / task->plan->pattern->block;
    do {
        const int end = (strip.accumulate ? left.first->position / per_step + 1 : 1) * per_step;
        ptl_cpu_blocks step = {.first = left.first};
        while (step.count < left.count && left.first[step.count].position < end)
            step.count++;
        multiply_step(task, step, row, strip);
        strip.accumulate = true;
        left.first += step.count;
        left.count -= step.count;
    } while (left.count > 0);
}

static void run_block_row(const ptl_cpu_task *task, ptl_cpu_range rows)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int block = rows.count;
    const ptl_cpu_blocks blocks = blocks_at(task, rows.first);
    const ptl_cpu_accumulators acc = {task->share + plan->share.acc, rows, task->cols, NULL};
    pack_missing_rows_of_b(task, blocks);

    const int run_depth = (int)ptl_min(block, MAX_RUN_DEPTH);
    const int64_t runs = (int64_t)blocks.count * (block / run_depth) *
                         ptl_ceil_div(block, plan->unit.tile.mr) *
                         ptl_ceil_div(task->cols.count, plan->panel_cols);
    ptl_cpu_upcoming upcoming[1 + 2 * MAX_BLOCKS];
    ptl_cpu_fetches fetches =
        ptl_cpu_spread_fetches(upcoming, list_upcoming(task, rows, upcoming), runs);

    ptl_cpu_strip strip = {
        .run_depth = run_depth, .acc_stride = plan->acc_stride, .fetches = &fetches};
    for (int row = 0; row < block; row += strip.rows) {
        strip.rows = ptl_cpu_strip_rows(block - row, plan->unit.tile.mr);
        strip.acc = acc.values + row * plan->acc_stride;
        multiply_strip(task, blocks, row, strip);
    }
    ptl_cpu_epilogue(task, &acc);
}

void ptl_cpu_run_task_of_sparse_a(const ptl_cpu_task *task)
{
    ptl_cpu_held_b *held = held_b(task->plan, task->share);
    if (held->first_col != task->cols.first || held->offset != task->b_offset)
        *held = (ptl_cpu_held_b){.offset = task->b_offset, .first_col = task->cols.first};
    const int block = task->plan->pattern->block;
    for (int64_t row = task->rows.first; row < ptl_cpu_range_end(task->rows); row += block)
        run_block_row(task, (ptl_cpu_range){row, block});
}
