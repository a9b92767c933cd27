#include "cpu/gemm/task.h"

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/operand.h"
#include "cpu/gemm/sparse_a.h"
#include "cpu/gemm/stream.h"
#include "cpu/gemm/survey.h"

/* With fewer panels, a strip is over too soon for prefetching to pay. */
enum { MIN_PANELS_TO_LOOK_AHEAD = 3 };

typedef struct step {
    ptl_cpu_range terms;
    const ptl_cpu_range *parts; /* of the terms, that are used: all of them unless b is sparse */
    int part_count;
    bool opens_acc;  /* it overwrites the accumulators, where later steps add to them */
    bool closes_acc; /* after it, the accumulators go to the carry or the epilogue */
    bool has_carry, is_last;
    /* Rows of a are packed when first needed, which under a layout may be never. */
    bool *is_band_packed;
} step;

static float *packed_a_at(const ptl_cpu_task *task, int64_t row)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    float *packed = task->share + plan->share.packed_a;
    return plan->keeps_a ? packed + (row - task->rows.first) * plan->a_stride : packed;
}

/* Where a part of the step's terms starts in a row of packed a. */
static int words_before(const ptl_cpu_gemm_plan *plan, const step *now, ptl_cpu_range part)
{
    return ptl_cpu_words(&plan->unit.encoding, (int)(part.first - now->terms.first));
}

static float *acc_at(const ptl_cpu_task *task, int64_t row, int64_t col)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    float *acc = task->share + plan->share.acc;
    if (!plan->keeps_acc)
        return acc;
    return acc + (row - task->rows.first) * plan->acc_stride + (col - task->cols.first);
}

static void close_acc(const ptl_cpu_task *task, const step *now, const ptl_cpu_accumulators *acc)
{
    if (now->has_carry)
        ptl_cpu_add_carry(task, acc);
    if (now->is_last)
        ptl_cpu_epilogue(task, acc);
    else
        ptl_cpu_save_carry(task, acc);
}

/* Tells the strip at `row` where the next strip's a is, and where its own accumulators will go. */
static void look_ahead(const ptl_cpu_task *task, const step *now, int64_t row, ptl_cpu_range cols,
                       ptl_cpu_strip *strip)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_cpu_range next =
        ptl_cpu_range_within(row + strip->rows, ptl_cpu_range_end(task->rows), plan->unit.tile.mr);
    const int next_in_tile = (int)(next.first - task->rows.first);
    strip->next_a = (ptl_cpu_upcoming){0};
    const ptl_cpu_range terms = now->parts[0];
    if (next.count > 0 && !now->is_band_packed[next_in_tile / plan->band_rows]) {
        strip->next_a = ptl_cpu_source_of_a(task, next, terms);
    } else if (next.count > 0 && plan->keeps_a) {
        const ptl_cpu_view packed = ptl_cpu_view_of_floats(
            packed_a_at(task, next.first) + words_before(plan, now, terms), plan->a_stride);
        strip->next_a = ptl_cpu_upcoming_of(packed, next.count,
                                            ptl_cpu_words(&plan->unit.encoding, terms.count));
    }
    if (now->is_last)
        strip->c = ptl_cpu_destination(task, (ptl_cpu_range){row, strip->rows}, cols);
}

/* Multiplies one band of a by the panels of a chunk. */
static void multiply_band(const ptl_cpu_task *task, const step *now, int band, ptl_cpu_range rows,
                          const ptl_cpu_chunk *chunk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    float *a = packed_a_at(task, rows.first);
    if (chunk->has_terms && !now->is_band_packed[band]) {
        for (int i = 0; i < now->part_count; i++)
            ptl_cpu_pack_a(task, rows, now->parts[i], a + words_before(plan, now, now->parts[i]));
        now->is_band_packed[band] = true;
    }

    ptl_cpu_strip strip = {
        .values = a,
        .stride = plan->a_stride,
        .run_depth = chunk->run_depth,
        .acc = acc_at(task, rows.first, chunk->cols.first),
        .acc_stride = plan->acc_stride,
        .accumulate = !now->opens_acc,
    };
    for (int left = rows.count; left > 0; left -= strip.rows) {
        strip.rows = ptl_cpu_strip_rows(left, plan->unit.tile.mr);
        if (chunk->has_terms && chunk->panel_count >= MIN_PANELS_TO_LOOK_AHEAD)
            look_ahead(task, now, ptl_cpu_range_end(rows) - left, chunk->cols, &strip);
        plan->unit.multiply(&strip, chunk->panels, chunk->panel_count);
        strip.values += strip.rows * strip.stride;
        strip.acc += strip.rows * strip.acc_stride;
    }
}

/* One packed chunk of one step, where c is dense. */
static void run_chunk(const ptl_cpu_task *task, const step *now, const ptl_cpu_chunk *chunk)
{
    const int band_rows = task->plan->band_rows;
    const int64_t end = ptl_cpu_range_end(task->rows);
    if (chunk->panel_count == 0 && !now->closes_acc)
        return;
    int band = 0;
    for (int64_t row = task->rows.first; row < end; row += band_rows, band++) {
        const ptl_cpu_range rows = ptl_cpu_range_within(row, end, band_rows);
        multiply_band(task, now, band, rows, chunk);
        if (now->closes_acc) {
            const ptl_cpu_accumulators acc = {acc_at(task, row, chunk->cols.first), rows,
                                              chunk->cols, NULL};
            close_acc(task, now, &acc);
        }
    }
}

/* Packs and runs a chunk where c is sparse, and each band is a block row. */
static void run_chunk_of_blocks(const ptl_cpu_task *task, const step *now, const ptl_cpu_walk *walk,
                                ptl_cpu_chunk *chunk)
{
    const int block = task->plan->band_rows;
    ptl_cpu_blocks lines[PTL_CPU_MAX_LINES];
    int count = 0;
    for (int i = 0; i < walk->count; i++) {
        lines[count] = ptl_cpu_blocks_within(walk->met[i], block, chunk->cols);
        count += lines[count].count > 0;
    }
    if (count > 0)
        ptl_cpu_pack_b_for_blocks(task, now->terms, lines, count, chunk);

    for (int line = 0; line < count; line++) {
        const ptl_cpu_blocks blocks = lines[line];
        const ptl_cpu_range rows = {task->rows.first + (int64_t)blocks.line * block, block};
        ptl_cpu_choose_panels(task, blocks, chunk);
        multiply_band(task, now, blocks.line, rows, chunk);
        for (int i = 0; now->closes_acc && i < blocks.count; i++) {
            const ptl_cpu_range cols = {(int64_t)blocks.first[i].position * block, block};
            float *values = acc_at(task, rows.first, chunk->cols.first);
            const ptl_cpu_accumulators acc = {values + (cols.first - chunk->cols.first), rows, cols,
                                              &blocks.first[i]};
            close_acc(task, now, &acc);
        }
    }
}

static void run_step(const ptl_cpu_task *task, const step *now, const ptl_cpu_walk *walk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int64_t end = ptl_cpu_range_end(task->cols);
    ptl_cpu_chunk chunk;
    for (int64_t col = task->cols.first; col < end; col += chunk.cols.count) {
        chunk.cols = ptl_cpu_range_within(col, end, plan->chunk_cols);
        if (walk) {
            run_chunk_of_blocks(task, now, walk, &chunk);
        } else {
            ptl_cpu_pack_b(task, now->terms, &chunk);
            run_chunk(task, now, &chunk);
        }
    }
}

static void run_step_of_one_row(const ptl_cpu_task *task, const step *now)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_cpu_range cols = task->cols;
    const ptl_cpu_accumulators acc = {acc_at(task, 0, cols.first), task->rows, cols, NULL};
    const ptl_cpu_view b =
        ptl_cpu_view_of_matrix(&plan->gemm.b, task->b_offset, now->terms.first, cols.first);
    float *row = packed_a_at(task, 0);
    float *step_acc = now->opens_acc ? acc.values : task->share;

    ptl_cpu_pack_a(task, task->rows, now->terms, row);
    plan->gemv(row, &b, now->terms.count, cols.count, step_acc);
    if (!now->opens_acc)
        ptl_cpu_add_floats(&plan->unit, step_acc, acc.values, 1, cols.count, 0);
    if (now->closes_acc)
        close_acc(task, now, &acc);
}

static void run_streamed_step(const ptl_cpu_task *task, const step *now)
{
    const int band_rows = task->plan->band_rows;
    const int64_t end = ptl_cpu_range_end(task->rows);
    ptl_cpu_pack_for_stream(task, now->terms);
    for (int64_t row = task->rows.first; row < end; row += band_rows) {
        const ptl_cpu_accumulators acc = {acc_at(task, row, task->cols.first),
                                          ptl_cpu_range_within(row, end, band_rows), task->cols,
                                          NULL};
        ptl_cpu_stream_band(task, acc.rows, now->terms, acc.values, !now->opens_acc);
        if (now->closes_acc)
            close_acc(task, now, &acc);
    }
}

static void start_step(const ptl_cpu_task *task, int64_t index, step *now)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int bands = (task->rows.count + plan->band_rows - 1) / plan->band_rows;
    now->terms = ptl_cpu_range_within(task->first_k + index * plan->step_depth, task->end_k,
                                      plan->step_depth);
    now->is_last = ptl_cpu_range_end(now->terms) == task->end_k;
    memset(now->is_band_packed, 0, sizeof *now->is_band_packed * bands);
}

/* For a strided b. A sparse c's `walk` has met the tile's blocks; otherwise it is NULL. An empty
 * sum still takes one step, which stores zeros. */
static void run_tile(const ptl_cpu_task *task, const ptl_cpu_walk *walk)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    bool is_band_packed[PTL_CPU_MAX_TILE_ROWS];
    step now = {.parts = &now.terms, .part_count = 1, .is_band_packed = is_band_packed};
    for (int64_t index = 0; !now.is_last; index++) {
        start_step(task, index, &now);
        now.opens_acc = index % plan->unit.steps_per_carry == 0;
        now.closes_acc = now.is_last || (index + 1) % plan->unit.steps_per_carry == 0;
        now.has_carry = index >= plan->unit.steps_per_carry;

        /* Only packing can lift an operand. */
        if (ptl_cpu_is_streamed(plan) && plan->a_lift == 0 && plan->b_lift == 0) {
            run_streamed_step(task, &now);
            continue;
        }
        if (plan->unit.least_magnitude && !walk)
            ptl_cpu_survey_step(task, now.terms);
        ptl_cpu_prepare_a(task, now.terms);
        if (plan->schedule == PTL_CPU_ONE_ROW)
            run_step_of_one_row(task, &now);
        else
            run_step(task, &now, walk);
    }
}

static void run_task_of_sparse_c(const ptl_cpu_task *task)
{
    const int width = task->plan->tile_cols;
    ptl_cpu_task tile = *task;
    ptl_cpu_walk walk;
    ptl_cpu_start_walk(&walk, task, task->rows, task->cols.first);
    while (ptl_cpu_next_block(&walk) < task->end_col) {
        const int64_t col = ptl_cpu_next_block(&walk) / width * width;
        tile.cols = ptl_cpu_range_within(col, task->end_col, width);
        ptl_cpu_walk_to(&walk, ptl_cpu_range_end(tile.cols), false);
        run_tile(&tile, &walk);
    }
}

/* Each block column counts its own steps, so that a long one costs its neighbours nothing. */
static void carry_long_lines(const ptl_cpu_task *task, const ptl_cpu_walk *walk, int *steps_taken)
{
    const int block = task->plan->pattern->block;
    for (const ptl_cpu_blocks *met = walk->met; met < walk->met + walk->count; met++) {
        if (met->count == 0 || ++steps_taken[met->line] < task->plan->unit.steps_per_carry)
            continue;
        const ptl_cpu_range cols = {task->cols.first + (int64_t)met->line * block, block};
        const ptl_cpu_accumulators acc = {acc_at(task, task->rows.first, cols.first), task->rows,
                                          cols, NULL};
        ptl_cpu_move_to_carry(task, &acc);
        steps_taken[met->line] = 0;
    }
}

/* The first step opens every sum, and the last closes it. Those between run only where there are
 * blocks. */
static void run_task_of_sparse_b(const ptl_cpu_task *task)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    bool is_band_packed[PTL_CPU_MAX_TILE_ROWS];
    int steps_taken[PTL_CPU_MAX_LINES];
    ptl_cpu_range parts[PTL_CPU_MAX_PARTS];
    step now = {.parts = parts, .has_carry = plan->carries, .is_band_packed = is_band_packed};
    ptl_cpu_walk walk;
    ptl_cpu_start_walk(&walk, task, task->cols, 0);
    if (plan->carries) {
        ptl_cpu_clear_carry(task);
        memset(steps_taken, 0, sizeof steps_taken);
    }
    for (int64_t term = 0; !now.is_last;
         term = ptl_min(ptl_cpu_next_block(&walk), task->end_k - 1)) {
        start_step(task, term / plan->step_depth, &now);
        now.opens_acc = now.terms.first == 0;
        now.closes_acc = now.is_last;
        ptl_cpu_walk_to(&walk, ptl_cpu_range_end(now.terms), now.opens_acc || now.closes_acc);
        now.part_count = ptl_cpu_find_used_terms(plan, now.terms, walk.met, walk.count, parts);

        ptl_cpu_chunk chunk;
        for (int done = 0; done < walk.count;) {
            done += ptl_cpu_pack_sparse_b(task, now.terms, walk.met + done, walk.count - done,
                                          now.opens_acc, &chunk);
            run_chunk(task, &now, &chunk);
        }
        if (plan->carries && !now.is_last)
            carry_long_lines(task, &walk, steps_taken);
    }
}

void ptl_cpu_run_task(const ptl_cpu_task *task)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    if (plan->pattern && plan->unit.least_magnitude)
        ptl_cpu_survey_task(task);
    if (plan->schedule == PTL_CPU_SPARSE_A)
        ptl_cpu_run_task_of_sparse_a(task);
    else if (plan->schedule == PTL_CPU_SPARSE_B)
        run_task_of_sparse_b(task);
    else if (plan->schedule == PTL_CPU_SPARSE_C)
        run_task_of_sparse_c(task);
    else
        run_tile(task, NULL);
}
