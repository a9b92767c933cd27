/* The work of a block-sparse product must follow its blocks and dense operands, not the layout's
 * area. A unit that wraps the device's own counts that work. */
#include "cpu/gemm/planner.h"
#include "cpu/gemm/survey.h"
#include "cpu/gemm/walk.h"
#include "cpu/runtime/device.h"
#include "src/handles.h"
#include "tests/support.h"

#include <stdlib.h>

typedef enum shape { DIAGONAL, SCATTERED, BAND, FIRST_COLUMN, ARROW, FEW, SHAPES } shape;

enum { BLOCK = 16, WIDTH = 12 };

static uint8_t *make_mask(shape kind, int64_t lines)
{
    uint8_t *mask = calloc((size_t)lines, (size_t)lines);
    for (int64_t i = 0; i < lines; i++) {
        uint8_t *row = mask + i * lines;
        if (kind == SCATTERED)
            row[i * 331 % lines] = 1;
        if (kind == DIAGONAL || kind == BAND || kind == ARROW || (kind == FEW && i % 300 == 7))
            row[i] = 1;
        if (kind == BAND)
            row[ptl_max(i - 1, 0)] = row[ptl_min(i + 1, lines - 1)] = 1;
        if (kind == FIRST_COLUMN || kind == ARROW)
            row[0] = 1;
        if (kind == ARROW)
            mask[i] = 1;
    }
    return mask;
}

static portile_layout *make_layout(portile_device *device, shape kind, int64_t lines, int block)
{
    uint8_t *mask = make_mask(kind, lines);
    portile_layout *layout = NULL;
    assert_ok(portile_layout_create(device, mask, 1, lines, lines, block, &layout));
    free(mask);
    return layout;
}

static ptl_cpu_unit real;
static atomic_long moved; /* elements that were packed or added */

static void count_pack(const ptl_cpu_view *from, int rows, int cols, float *to, int64_t stride)
{
    moved += (long)rows * cols;
    real.pack(from, rows, cols, to, stride);
}

static void count_pack_panels(const ptl_cpu_view *from, int depth, int cols, float *to,
                              int64_t stride)
{
    moved += (long)depth * cols;
    real.pack_panels(from, depth, cols, to, stride);
}

static void count_add(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out,
                      int rows, int cols, bool bypass_cache)
{
    moved += (long)rows * cols;
    real.add(a, b, out, rows, cols, bypass_cache);
}

/* It carries its sums sooner even than AMX, so that small products reach the carry on any host. */
static portile_device *open_counting_device(int threads)
{
    portile_device *device = open_device_with("cpu", (portile_device_options){.threads = threads});
    ptl_cpu_unit *unit = &((ptl_cpu_device *)device->state)->unit;
    real = *unit;
    unit->pack = count_pack;
    unit->pack_panels = count_pack_panels;
    unit->add = count_add;
    unit->steps_per_carry = 3;
    return device;
}

typedef struct operand {
    int64_t count;
    float *values;
    portile_tensor tensor;
} operand;

/* Small integers, times `scale`. */
static operand make_operand(portile_device *device, int64_t heads, int64_t rows, int64_t cols,
                            float scale)
{
    operand x = {.count = heads * rows * cols};
    x.values = malloc((size_t)x.count * sizeof(float));
    for (int64_t i = 0; i < x.count; i++)
        x.values[i] = scale * (float)((int)((uint32_t)(i + x.count) * 2654435761U >> 29) - 3);
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, PORTILE_F32, 4, (int64_t[]){1, heads, rows, cols},
                                    x.values, &tensor));
    x.tensor = tensor;
    return x;
}

/* The operands of a product whose dense matrices are both (lines * block, WIDTH) in memory. */
typedef struct trial {
    portile_device *device;
    portile_layout *layout;
    portile_blocksparse_mode mode;
    operand sparse, by_row, by_col;
    operand *result;
} trial;

static void run_trial(trial *t, int number, int threads, int64_t lines, int block, float scale)
{
    t->device = open_counting_device(threads);
    t->layout = make_layout(t->device, (shape)(number % SHAPES), lines, block);
    t->mode = (portile_blocksparse_mode[]){PORTILE_SDD, PORTILE_DSD, PORTILE_DDS}[number / SHAPES];
    t->sparse = make_operand(t->device, portile_layout_nnz(t->layout), block, block, scale);
    t->by_row = make_operand(t->device, 1, lines * block, WIDTH, scale);
    t->by_col = make_operand(t->device, 1, lines * block, WIDTH, -scale);
    const bool is_sdd = t->mode == PORTILE_SDD;
    const bool is_dsd = t->mode == PORTILE_DSD;
    portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    options.trans_b = is_sdd;
    options.trans_a = options.trans_c = t->mode == PORTILE_DDS;
    const operand *a = is_dsd ? &t->sparse : &t->by_row;
    const operand *b = t->mode == PORTILE_DDS ? &t->sparse : &t->by_col;
    t->result = (operand *[]){&t->sparse, &t->by_row, &t->by_col}[number / SHAPES];
    moved = 0;
    assert_ok(portile_blocksparse_matmul(t->device, t->layout, t->mode, &a->tensor, &b->tensor,
                                         &t->result->tensor, &options));
    assert_ok(portile_tensor_read(&t->result->tensor, t->result->values,
                                  t->result->count * (int64_t)sizeof(float)));
}

static void end_trial(trial *t)
{
    operand *const operands[] = {&t->sparse, &t->by_row, &t->by_col};
    for (int i = 0; i < COUNT(operands); i++) {
        free(operands[i]->values);
        portile_tensor_release(&operands[i]->tensor);
    }
    portile_layout_release(t->layout);
    portile_device_release(t->device);
}

static void add_block(const trial *t, int64_t line, ptl_block stored, float *sums)
{
    const int64_t block = t->layout->by_row.block;
    for (int64_t i = 0; i < block * block * WIDTH; i++) {
        const int64_t entry = stored.index * block * block + i / WIDTH;
        const int64_t row = (line * block + i / WIDTH / block) * WIDTH + i % WIDTH;
        const int64_t col = (stored.position * block + i / WIDTH % block) * WIDTH + i % WIDTH;
        if (t->mode == PORTILE_SDD)
            sums[entry] += t->by_row.values[row] * t->by_col.values[col];
        else if (t->mode == PORTILE_DSD)
            sums[row] += t->sparse.values[entry] * t->by_col.values[col];
        else
            sums[col] += t->sparse.values[entry] * t->by_row.values[row];
    }
}

static void assert_exact(const trial *t)
{
    const ptl_pattern *pattern = &t->layout->by_row;
    float *expected = calloc((size_t)t->result->count, sizeof(float));
    for (int64_t line = 0; line < pattern->lines; line++) {
        for (int32_t i = pattern->starts[line]; i < pattern->starts[line + 1]; i++)
            add_block(t, line, pattern->blocks[i], expected);
    }
    int wrong = 0;
    for (int64_t i = 0; i < t->result->count; i++)
        wrong += t->result->values[i] != expected[i];
    ck_assert_int_eq(wrong, 0);
    free(expected);
}

/* A block needs itself and a stretch of each dense matrix, and a carry one more pass over c. */
LOOP_TEST(only_what_blocks_meet_is_moved, 3 * SHAPES)
{
    trial t;
    run_trial(&t, _i, 1, 1203, _i % 2 ? BLOCK : BLOCK / 2, 1);
    assert_exact(&t);
    const int64_t for_blocks = t.sparse.count * (1 + 2 * WIDTH / t.layout->by_row.block);
    ck_assert_int_le(moved, for_blocks + (_i % SHAPES == FEW ? 0 : t.by_row.count));
    end_trial(&t);
}

/* The second scale makes sums underflow to zeros of either sign. */
LOOP_TEST(threads_change_no_bits, 3 * SHAPES)
{
    const float scales[] = {0.3F, 1e-30F};
    for (int i = 0; i < COUNT(scales); i++) {
        trial one;
        trial many;
        run_trial(&one, _i, 1, 401, BLOCK, scales[i]);
        run_trial(&many, _i, 7, 401, BLOCK, scales[i]);
        ck_assert(memcmp(one.result->values, many.result->values,
                         (size_t)one.result->count * sizeof(float)) == 0);
        end_trial(&one);
        end_trial(&many);
    }
}

/* Only the values of the result are left. */
static operand multiply_dsd(bool keeps_sparse_a, int threads, int number, float scale)
{
    enum { SIDE = 1280, COLS = 171, HEADS = 2 };
    const int block = 8 << number % 5;
    portile_device *device = open_counting_device(threads);
    ptl_cpu_device *state = device->state;
    state->unit.keeps_sparse_a = keeps_sparse_a;
    state->caches.level_2_bytes = 1 << 20;
    portile_layout *layout = make_layout(device, (shape)(number % SHAPES), SIDE / block, block);
    operand a = make_operand(device, HEADS * portile_layout_nnz(layout), block, block, scale);
    operand b = make_operand(device, HEADS, SIDE, COLS, scale);
    operand c = make_operand(device, HEADS, SIDE, COLS, 1);
    portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    options.trans_a = number % 4 == 3;
    /* What the first call leaves packed is stale in the second. */
    for (int call = 0; call < 2; call++) {
        assert_ok(portile_buffer_write(b.tensor.buffer, 0, call ? b.values : c.values,
                                       b.count * (int64_t)sizeof(float)));
        moved = 0;
        assert_ok(portile_blocksparse_matmul(device, layout, PORTILE_DSD, &a.tensor, &b.tensor,
                                             &c.tensor, &options));
    }
    if (keeps_sparse_a && threads == 1 && !options.trans_a)
        ck_assert_int_le(moved, b.count);
    assert_ok(portile_tensor_read(&c.tensor, c.values, c.count * (int64_t)sizeof(float)));
    operand *const operands[] = {&a, &b, &c};
    for (int i = 0; i < COUNT(operands); i++)
        portile_tensor_release(&operands[i]->tensor);
    free(a.values);
    free(b.values);
    portile_layout_release(layout);
    portile_device_release(device);
    return c;
}

/* The caches choose between the two, so they must agree. Blocks of f32 aren't packed at all. */
LOOP_TEST(a_sparse_a_has_the_same_bits_whether_kept_or_transposed, 5 * SHAPES)
{
    const float scale = _i / SHAPES % 2 ? 1e-30F : 0.3F;
    const operand transposed = multiply_dsd(false, 1, _i, scale);
    for (int threads = 1; threads <= 3; threads += 2) {
        const operand kept = multiply_dsd(true, threads, _i, scale);
        ck_assert(memcmp(kept.values, transposed.values, (size_t)kept.count * sizeof(float)) == 0);
        free(kept.values);
    }
    free(transposed.values);
}

/* One block in each line, on the diagonal. */
typedef struct diagonal {
    ptl_pattern pattern;
    ptl_cpu_unit unit;
    ptl_cpu_gemm_plan plan;
} diagonal;

static void plan_diagonal(diagonal *d, int lines, bool is_sdd, const ptl_memory memories[2])
{
    int32_t *starts = calloc((size_t)lines + 1, sizeof *starts);
    ptl_block *blocks = calloc((size_t)lines, sizeof *blocks);
    for (int i = 0; i < lines; i++) {
        blocks[i] = (ptl_block){i, i};
        starts[i + 1] = i + 1;
    }
    d->pattern = (ptl_pattern){BLOCK, 1, lines, lines, starts, blocks, 1, NULL};
    const int64_t side = (int64_t)lines * BLOCK;
    const ptl_matrix tall = {
        .memory = &memories[0], .dtype = PORTILE_BF16, .row_stride = BLOCK, .col_stride = 1};
    ptl_matrix wide = ptl_matrix_transposed(&tall);
    wide.memory = &memories[1];
    ptl_matrix sparse = tall;
    sparse.kind = PTL_BLOCKS;
    sparse.block_stride = (int64_t)BLOCK * BLOCK;
    sparse.by_row = sparse.by_col = &d->pattern;
    const ptl_gemm product = {.m = is_sdd ? side : BLOCK,
                              .n = side,
                              .k = is_sdd ? BLOCK : side,
                              .batch_count = 1,
                              .a = is_sdd ? tall : wide,
                              .b = is_sdd ? wide : sparse,
                              .c = is_sdd ? sparse : wide};
    ptl_cpu_install_scalar(&d->unit);
    const ptl_cpu_resources resources = {
        .unit = &d->unit, .threads = 8, .workspace_bytes = 64 << 20};
    ptl_cpu_plan_gemm(&product, &resources, &d->plan);
}

static void free_diagonal(const diagonal *d)
{
    free((void *)d->pattern.starts);
    free((void *)d->pattern.blocks);
}

LOOP_TEST(tasks_follow_the_lines, 2)
{
    const ptl_memory unused[2] = {0};
    diagonal small;
    diagonal large;
    plan_diagonal(&small, 1024, _i, unused);
    plan_diagonal(&large, 16 * 1024, _i, unused);
    ck_assert_int_le(large.plan.tasks, 17 * small.plan.tasks);
    free_diagonal(&small);
    free_diagonal(&large);
}

TEST(a_walk_passes_over_empty_steps)
{
    const ptl_memory unused[2] = {0};
    diagonal d;
    plan_diagonal(&d, 16 * 1024, false, unused);
    ptl_cpu_task task = {.plan = &d.plan};
    ptl_cpu_locate_task(&task, d.plan.tasks / 2);
    ptl_cpu_walk walk;
    ptl_cpu_start_walk(&walk, &task, task.cols, 0);
    for (int line = 0; line < task.cols.count / BLOCK; line++) {
        ck_assert_int_eq(ptl_cpu_next_block(&walk), task.cols.first + (int64_t)line * BLOCK);
        ptl_cpu_walk_to(&walk, ptl_cpu_next_block(&walk) + BLOCK, false);
        ck_assert_int_eq(walk.count, 1);
        ck_assert_int_eq(walk.met[0].line, line);
    }
    ck_assert_int_ge(ptl_cpu_next_block(&walk), task.end_k);
    free_diagonal(&d);
}

/* Each element counts the times that it was looked at. */
static unsigned count_looks(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    for (int64_t i = 0; i < rows * cols; i++)
        ++*(uint16_t *)ptl_cpu_element(from, i / cols, i % cols);
    return 0;
}

LOOP_TEST(a_survey_sees_each_element_once, 2)
{
    enum { LINES = 1203, ELEMENTS = LINES * BLOCK * BLOCK };
    uint16_t *looks = calloc(ELEMENTS, 2 * sizeof *looks);
    const ptl_memory memories[2] = {{.handle = looks}, {.handle = looks + ELEMENTS}};
    diagonal d;
    plan_diagonal(&d, LINES, _i, memories);
    d.plan.unit.least_magnitude = count_looks;
    ptl_cpu_survey survey;
    ptl_cpu_start_survey(&survey);
    ptl_cpu_task task = {.plan = &d.plan, .survey = &survey};
    for (int64_t number = 0; number < d.plan.tasks; number++) {
        ptl_cpu_locate_task(&task, number);
        ptl_cpu_survey_task(&task);
    }
    int wrong = 0;
    for (int i = 0; i < 2 * ELEMENTS; i++)
        wrong += looks[i] != 1;
    ck_assert_int_eq(wrong, 0);
    free(looks);
    free_diagonal(&d);
}
