#include "cpu/gemm/survey.h"

#include "cpu/units/lift.h"

#include <float.h>
#include <math.h>

enum { FRACTION_BITS = 7, EXPONENT_BIAS = 127, LEAST_EXPONENT = -126, LARGEST_EXPONENT = 127 };

void ptl_cpu_start_survey(ptl_cpu_survey *survey)
{
    atomic_init(&survey->least_a, PTL_CPU_BF16_MAGNITUDE);
    atomic_init(&survey->least_b, PTL_CPU_BF16_MAGNITUDE);
    atomic_init(&survey->has_small_results, false);
}

void ptl_cpu_note_least(atomic_uint *least, unsigned found)
{
    unsigned known = atomic_load(least);
    while (found < known && !atomic_compare_exchange_weak(least, &known, found))
        continue;
}

static void look_at(const ptl_cpu_task *task, ptl_cpu_view from, int64_t rows, int64_t cols,
                    atomic_uint *least)
{
    if (rows > 0 && cols > 0)
        ptl_cpu_note_least(least, task->plan->unit.least_magnitude(&from, rows, cols));
}

/* The tiles that share a part of an operand take its steps in turn. */
static bool is_row_on_duty(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    return task->rows.first == terms.first / plan->step_depth % plan->tiles_down * plan->tile_rows;
}

static bool is_col_on_duty(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    return task->cols.first ==
           terms.first / plan->step_depth % plan->tiles_across * plan->tile_cols;
}

void ptl_cpu_survey_a(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_matrix *a = &task->plan->gemm.a;
    /* Every tile's pairs are made from the same rows. */
    const bool is_pairs = a->kind == PTL_PAIRS;
    const int64_t first_row = is_pairs ? 0 : task->rows.first;
    if (is_col_on_duty(task, terms) && (!is_pairs || is_row_on_duty(task, terms)))
        look_at(task, ptl_cpu_view_of_matrix(a, task->a_offset, first_row, terms.first),
                is_pairs ? a->pair_width : task->rows.count, terms.count, &task->survey->least_a);
}

void ptl_cpu_survey_b(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_gemm *gemm = &task->plan->gemm;
    const int64_t end = ptl_cpu_range_end(task->cols);
    if (!is_row_on_duty(task, terms))
        return;
    for (int64_t col = task->cols.first; col < end;) {
        const ptl_cpu_columns b =
            ptl_cpu_columns_at(gemm, &gemm->b, task->b_offset, terms.first, col, end);
        look_at(task, b.view, terms.count, b.count, &task->survey->least_b);
        col += b.count;
    }
}

void ptl_cpu_survey_step(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    ptl_cpu_survey_b(task, terms);
    ptl_cpu_survey_a(task, terms);
}

typedef struct share {
    int64_t first, count;
} share;

/* Part `index` of `parts` of the indices from `first` to `end`. An empty one starts at `first`. */
static share share_of(int64_t first, int64_t end, int64_t index, int64_t parts)
{
    const int64_t size = ptl_ceil_div(end - first, parts);
    const int64_t start = first + index * size;
    return start < end ? (share){start, ptl_min(size, end - start)} : (share){first, 0};
}

static void survey_sparse_b(const ptl_cpu_task *task, int64_t down, int64_t across)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_gemm *gemm = &plan->gemm;
    const share terms = share_of(0, gemm->k, across, plan->spans_across);
    look_at(task, ptl_cpu_view_of_matrix(&gemm->a, task->a_offset, task->rows.first, terms.first),
            task->rows.count, terms.count, &task->survey->least_a);

    const int block = plan->pattern->block;
    const share blocks = share_of(task->line_starts[task->cols.first / block],
                                  task->line_starts[task->end_col / block], down, plan->tiles_down);
    for (int64_t i = blocks.first; i < blocks.first + blocks.count; i++) {
        const int64_t offset =
            task->b_offset + plan->pattern->blocks[i].index * gemm->b.block_stride;
        look_at(task, ptl_cpu_view_of_matrix(&gemm->b, offset, 0, 0), block, block,
                &task->survey->least_b);
    }
}

static void survey_for_sparse_c(const ptl_cpu_task *task, int64_t down, int64_t across)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const ptl_gemm *gemm = &plan->gemm;
    const share rows =
        share_of(task->rows.first, ptl_cpu_range_end(task->rows), across, plan->spans_across);
    const share cols = share_of(task->cols.first, task->end_col, down, plan->tiles_down);
    look_at(task, ptl_cpu_view_of_matrix(&gemm->a, task->a_offset, rows.first, 0), rows.count,
            gemm->k, &task->survey->least_a);
    look_at(task, ptl_cpu_view_of_matrix(&gemm->b, task->b_offset, 0, cols.first), gemm->k,
            cols.count, &task->survey->least_b);
}

void ptl_cpu_survey_task(const ptl_cpu_task *task)
{
    const ptl_cpu_gemm_plan *plan = task->plan;
    const int64_t down = task->rows.first / plan->tile_rows;
    const int64_t across = task->cols.first / plan->span_cols;
    if (plan->schedule == PTL_CPU_SPARSE_B) {
        survey_sparse_b(task, down, across);
    } else if (plan->schedule == PTL_CPU_SPARSE_C) {
        survey_for_sparse_c(task, down, across);
    } else {
        for (int64_t k = task->first_k; k < task->end_k; k += plan->step_depth)
            ptl_cpu_survey_step(task, ptl_cpu_range_within(k, task->end_k, plan->step_depth));
    }
}

static int exponent_of(const atomic_uint *magnitude)
{
    return (int)(atomic_load(magnitude) >> FRACTION_BITS) - EXPONENT_BIAS;
}

/* Every product, and so every sum, is a multiple of the product of its factors' last bits. */
ptl_cpu_underflow ptl_cpu_judge_survey(const ptl_cpu_survey *survey, const ptl_gemm *gemm)
{
    const bool is_pairs = gemm->a.kind == PTL_PAIRS;
    const int a = exponent_of(&survey->least_a);
    const int b = exponent_of(&survey->least_b);
    const int last_bit_of_a = (a - FRACTION_BITS) * (is_pairs ? 2 : 1);
    const int least_factor = is_pairs ? last_bit_of_a : a;
    if (ptl_min(least_factor, b) < LEAST_EXPONENT)
        return PTL_CPU_FACTORS_UNDERFLOW;
    return last_bit_of_a + b - FRACTION_BITS < LEAST_EXPONENT ? PTL_CPU_TERMS_UNDERFLOW
                                                              : PTL_CPU_NO_UNDERFLOW;
}

/* Each term loses less than 2^-124 to flushing: a part in 2^28 of a sum above K * 2^-96. */
static float least_safe_result(const ptl_gemm *gemm)
{
    return fmaxf(FLT_MIN, fabsf(gemm->alpha) * ((float)gemm->k * 0x1p-96F));
}

void ptl_cpu_survey_results(const ptl_cpu_task *task)
{
    enum { ROWS = 16, COLS = 128 };
    const ptl_gemm *gemm = &task->plan->gemm;
    const float least = least_safe_result(gemm);
    const int64_t end_row = ptl_cpu_range_end(task->rows);
    int is_small = !isfinite(gemm->alpha);
    float values[ROWS * COLS];
    for (int64_t row = task->rows.first; row < end_row && !is_small; row += ROWS) {
        for (int64_t col = task->cols.first; col < task->end_col;) {
            const int rows = (int)ptl_min(ROWS, end_row - row);
            const ptl_cpu_columns from = ptl_cpu_columns_at(
                gemm, &gemm->c, task->c_offset, row, col, ptl_min(col + COLS, task->end_col));
            task->plan->unit.pack(&from.view, rows, from.count, values, from.count);
            for (int i = 0; i < rows * from.count; i++)
                is_small |= fabsf(values[i]) < least;
            col += from.count;
        }
    }
    if (is_small)
        atomic_store(&task->survey->has_small_results, true);
}

/* Of a power of two above all of the operand's finite values. */
static int exponent_above(const atomic_uint *headroom)
{
    return (int)((PTL_CPU_BF16_MAGNITUDE - atomic_load(headroom)) >> FRACTION_BITS) -
           EXPONENT_BIAS + 1;
}

static float power_of_two(int exponent)
{
    return ptl_cpu_float_of((uint32_t)(exponent + EXPONENT_BIAS) << 23);
}

bool ptl_cpu_choose_lifts(const ptl_cpu_survey *least, const ptl_cpu_survey *headroom,
                          ptl_cpu_gemm_plan *plan)
{
    /* With these lifts, a term or a pair product is flushed only if f32 would round it to zero. */
    enum { ENOUGH_FOR_TERMS = 32, ENOUGH_FOR_PAIRS = 21 };
    ptl_gemm *gemm = &plan->gemm;
    const bool is_pairs = gemm->a.kind == PTL_PAIRS;
    const int factors = is_pairs ? 2 : 1;
    const int a = exponent_of(&least->least_a);
    const int b = exponent_of(&least->least_b);
    const int above_a = exponent_above(&headroom->least_a);
    const int above_b = exponent_above(&headroom->least_b);
    int a_lift = a < LEAST_EXPONENT ? FRACTION_BITS : 0;
    int b_lift = b < LEAST_EXPONENT ? FRACTION_BITS : 0;
    if (is_pairs)
        a_lift =
            (int)ptl_min(ptl_max(LEAST_EXPONENT / 2 - (a - FRACTION_BITS), 0), ENOUGH_FOR_PAIRS);

    const int last_bit = (a - FRACTION_BITS) * factors + b - FRACTION_BITS;
    const int for_factors = a_lift * factors + b_lift;
    const int total =
        (int)ptl_max(for_factors, ptl_min(LEAST_EXPONENT - last_bit, ENOUGH_FOR_TERMS));
    if (!is_pairs && above_a <= above_b)
        a_lift += total - for_factors;
    else
        b_lift += total - for_factors;

    const int top_a = (above_a + a_lift) * factors;
    const int top_b = above_b + b_lift;
    const int terms_exponent = 64 - __builtin_clzll((unsigned long long)gemm->k);
    const float alpha = gemm->alpha * power_of_two(-total);
    if (ptl_max(top_a, top_b) > LARGEST_EXPONENT + 1 ||
        top_a + top_b + terms_exponent > LARGEST_EXPONENT ||
        alpha * power_of_two(total) != gemm->alpha)
        return false;
    plan->a_lift = a_lift;
    plan->b_lift = b_lift;
    gemm->alpha = alpha;
    return true;
}
