#include "cpu/range.h"

enum { FRACTION_BITS = 7, EXPONENT_BIAS = 127, LEAST_EXPONENT = -126, LARGEST_MAGNITUDE = 0x7fff };

void ptl_cpu_start_survey(ptl_cpu_survey *survey)
{
    atomic_init(&survey->least_a, LARGEST_MAGNITUDE);
    atomic_init(&survey->least_b, LARGEST_MAGNITUDE);
}

static void look_at(const ptl_cpu_task *task, ptl_cpu_view from, int64_t rows, int cols,
                    atomic_uint *least)
{
    const unsigned found = task->plan->unit.least_magnitude(&from, rows, cols);
    unsigned known = atomic_load(least);
    while (found < known && !atomic_compare_exchange_weak(least, &known, found))
        continue;
}

static void survey_b(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_matrix *b = &task->plan->product.b;
    atomic_uint *least = &task->survey->least_b;
    if (b->kind != PTL_BLOCKS) {
        look_at(task, ptl_cpu_view_of_matrix(b, task->b_offset, terms.first, task->cols.first),
                terms.count, task->cols.count, least);
        return;
    }
    const int block = task->plan->pattern->block;
    for (int64_t col = task->cols.first; col < ptl_cpu_range_end(task->cols); col += block) {
        const ptl_cpu_blocks blocks = ptl_cpu_stored_blocks(task, col, terms);
        for (int i = 0; i < blocks.count; i++) {
            const int64_t offset = task->b_offset + blocks.first[i].index * b->block_stride;
            look_at(task, ptl_cpu_view_of_matrix(b, offset, 0, 0), block, block, least);
        }
    }
}

void ptl_cpu_survey_step(const ptl_cpu_task *task, ptl_cpu_range terms)
{
    const ptl_cpu_plan *plan = task->plan;
    const ptl_matrix *a = &plan->product.a;
    /* The tiles that share a part of an operand take its steps in turn. */
    const int64_t step = terms.first / plan->step_depth;
    const bool is_row_on_duty = task->rows.first == step % plan->tiles_down * plan->tile_rows;
    const bool is_col_on_duty = task->cols.first == step % plan->tiles_across * plan->tile_cols;
    if (is_row_on_duty)
        survey_b(task, terms);
    /* Every tile's pairs are made from the same rows. */
    const bool is_pairs = a->kind == PTL_PAIRS;
    const int64_t first_row = is_pairs ? 0 : task->rows.first;
    if (is_col_on_duty && (!is_pairs || is_row_on_duty))
        look_at(task, ptl_cpu_view_of_matrix(a, task->a_offset, first_row, terms.first),
                is_pairs ? a->pair_width : task->rows.count, terms.count, &task->survey->least_a);
}

static int exponent_of(const atomic_uint *magnitude)
{
    return (int)(atomic_load(magnitude) >> FRACTION_BITS) - EXPONENT_BIAS;
}

/* Every product, and so every sum, is a multiple of the product of its factors' last bits. */
bool ptl_cpu_may_meet_subnormals(const ptl_cpu_survey *survey, const ptl_product *product)
{
    const bool is_pairs = product->a.kind == PTL_PAIRS;
    const int a = exponent_of(&survey->least_a);
    const int b = exponent_of(&survey->least_b);
    const int last_bit_of_a = (a - FRACTION_BITS) * (is_pairs ? 2 : 1);
    const int least_factor = is_pairs ? last_bit_of_a : a;
    return ptl_min(least_factor, b) < LEAST_EXPONENT ||
           last_bit_of_a + b - FRACTION_BITS < LEAST_EXPONENT;
}
