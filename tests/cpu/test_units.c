/* What the sweep doesn't reach in the best cpu unit: results large enough to bypass the cache, and
 * the bottom of bf16's range, which AMX would flush. */
#include "cpu/gemm/planner.h"
#include "cpu/gemm/survey.h"
#include "src/handles.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <stdlib.h>

FIXTURE(open_cpu, close_cpu)

/* A matrix in which every element is `value`. */
static portile_tensor filled(portile_dtype dtype, int64_t rows, int64_t cols, double value)
{
    void *data = calloc((size_t)(rows * cols), sizeof(float));
    for (int64_t i = 0; i < rows * cols; i++)
        sweep_store(dtype, data, i, value);
    const portile_tensor tensor = make_matrix(cpu_device, dtype, rows, cols, data);
    free(data);
    return tensor;
}

static float first_of(const portile_tensor *result)
{
    float value = 0;
    assert_ok(portile_buffer_read(result->buffer, 0, &value, sizeof value));
    return value;
}

static float product_of(double x, double y, portile_precision precision)
{
    scoped_tensor a = filled(PORTILE_BF16, 64, 64, x);
    scoped_tensor b = filled(PORTILE_BF16, 64, 64, y);
    scoped_tensor c = filled(PORTILE_F32, 64, 64, 0);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.precision = precision;
    assert_ok(portile_matmul(cpu_device, &a, &b, &c, &options));
    const float sum = first_of(&c);
    return sum / 64;
}

TEST(the_least_normal_bf16_counts)
{
    ck_assert(product_of(0x1.02p-126, 1, PORTILE_PRECISION_DEFAULT) == 0x1.02p-126F);
    ck_assert(product_of(0x1p-63, 0x1p-63, PORTILE_PRECISION_DEFAULT) == 0x1p-126F);
}

LOOP_TEST(subnormal_bf16_counts, 2)
{
    const portile_precision precision = _i ? PORTILE_PRECISION_IEEE : PORTILE_PRECISION_DEFAULT;
    ck_assert(product_of(0x1p-130, 0x1p100, precision) == 0x1p-30F);
    ck_assert(product_of(0x1p100, -0x1p-133, precision) == -0x1p-33F);
    ck_assert(product_of(0x1p-70, 0x1p-70, precision) == 0x1p-140F);
}

static portile_tensor element_of(portile_tensor matrix, int64_t row, int64_t col)
{
    matrix.offset += row * matrix.strides[matrix.rank - 2] + col * matrix.strides[matrix.rank - 1];
    matrix.rank = 0;
    return matrix;
}

static portile_tensor with_batch_axes(const portile_tensor *matrix)
{
    return (portile_tensor){.dtype = matrix->dtype,
                            .rank = 4,
                            .shape = {1, 1, matrix->shape[0], matrix->shape[1]},
                            .strides = {0, 0, matrix->strides[0], matrix->strides[1]},
                            .buffer = matrix->buffer};
}

/* In either operand, stored either way, dense or sparse, in the first tile or the last. */
LOOP_TEST(a_lone_subnormal_is_found, 32)
{
    enum { SIDE = 1152, BLOCK = 128, BLOCKS = SIDE / BLOCK };
    const bool is_in_a = _i & 1;
    const int64_t at = _i & 2 ? SIDE - 1 : 0;
    const float beta = _i & 4 ? 2 : 0;
    const bool is_sparse = _i & 16;
    const int64_t other = 40;
    scoped_tensor small = filled(PORTILE_BF16, SIDE, SIDE, 0);
    scoped_tensor large = filled(PORTILE_BF16, other, SIDE, 0x1p100);
    scoped_tensor c = filled(PORTILE_F32, other, SIDE, 0x1p-31);
    const uint16_t subnormal = 8; /* 2^-130 */
    const portile_tensor lone = element_of(small, at, at);
    assert_ok(portile_tensor_write(&lone, &subnormal, sizeof subnormal));
    if (_i & 8)
        assert_ok(portile_tensor_transpose(&small, 0, 1, &small));
    if (is_in_a) {
        assert_ok(portile_tensor_transpose(&large, 0, 1, &large));
        assert_ok(portile_tensor_transpose(&c, 0, 1, &c));
    }

    if (is_sparse) {
        uint8_t mask[BLOCKS * BLOCKS];
        memset(mask, 1, sizeof mask);
        portile_layout *layout = NULL;
        assert_ok(portile_layout_create(cpu_device, mask, 1, BLOCKS, BLOCKS, BLOCK, &layout));
        const portile_tensor blocks = {
            .dtype = PORTILE_BF16,
            .rank = 4,
            .shape = {1, sizeof mask, BLOCK, BLOCK},
            .strides = {0, (int64_t)BLOCK * BLOCK, _i & 8 ? 1 : BLOCK, _i & 8 ? BLOCK : 1},
            .buffer = small.buffer};
        const portile_tensor dense = with_batch_axes(&large);
        const portile_tensor result = with_batch_axes(&c);
        portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
        options.beta = beta;
        assert_ok(portile_blocksparse_matmul(
            cpu_device, layout, is_in_a ? PORTILE_DSD : PORTILE_DDS, is_in_a ? &blocks : &dense,
            is_in_a ? &dense : &blocks, &result, &options));
        portile_layout_release(layout);
    } else {
        portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
        options.beta = beta;
        assert_ok(portile_matmul(cpu_device, is_in_a ? &small : &large, is_in_a ? &large : &small,
                                 &c, &options));
    }

    float sum = 0;
    const portile_tensor reached = element_of(c, is_in_a ? at : 0, is_in_a ? 0 : at);
    assert_ok(portile_tensor_read(&reached, &sum, sizeof sum));
    ck_assert(sum == 0x1p-30F + beta * 0x1p-31F);
}

/* The square of each factor has 15 significant bits, of which AMX would flush the last. */
LOOP_TEST(small_pair_products_keep_every_bit, 3)
{
    static const double scales[] = {0x1p-55, 0x1p-57, 0x1p-62};
    const double factor = 0x1.02p0 * scales[_i];
    scoped_tensor k = filled(PORTILE_BF16, 64, 16, factor);
    scoped_tensor v = filled(PORTILE_BF16, 64, 64, 0x1p60);
    scoped_tensor out = filled(PORTILE_F32, 16 * 15 / 2, 64, 0);
    assert_ok(portile_k_cross_mm(cpu_device, &k, &v, &out, NULL));
    ck_assert(first_of(&out) == 2 * 64 * factor * factor * 0x1p60);
}

enum { SURVEY_TOKENS = 1024, SURVEY_WIDTH = 96, SURVEY_COLS = 8 };

/* Holds k and then v. Each element counts the times that it was looked at. */
static uint16_t surveyed[SURVEY_TOKENS * (SURVEY_WIDTH + SURVEY_COLS)];

static unsigned count_looks(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    const int64_t first = (const uint16_t *)from->data - surveyed;
    ck_assert_int_lt(first + (rows - 1) * from->row_stride + (cols - 1) * from->col_stride,
                     COUNT(surveyed));
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++)
            surveyed[first + row * from->row_stride + col * from->col_stride]++;
    return 0;
}

/* With a stand-in for AMX, so that it runs on any host. */
TEST(a_survey_of_pairs_sees_each_element_once)
{
    const ptl_memory memory = {.handle = surveyed};
    const ptl_matrix v = {.memory = &memory,
                          .dtype = PORTILE_BF16,
                          .offset = (int64_t)SURVEY_TOKENS * SURVEY_WIDTH,
                          .row_stride = SURVEY_COLS,
                          .col_stride = 1};
    const ptl_gemm product = {.m = SURVEY_WIDTH * (SURVEY_WIDTH - 1) / 2,
                              .n = SURVEY_COLS,
                              .k = SURVEY_TOKENS,
                              .batch_count = 1,
                              .a = {.kind = PTL_PAIRS,
                                    .memory = &memory,
                                    .dtype = PORTILE_BF16,
                                    .row_stride = 1,
                                    .col_stride = SURVEY_WIDTH,
                                    .pair_width = SURVEY_WIDTH},
                              .b = v,
                              .c = v};
    ptl_cpu_unit unit = {0};
    ptl_cpu_install_scalar(&unit);
    unit.least_magnitude = count_looks;
    const ptl_cpu_resources resources = {.unit = &unit, .threads = 8, .workspace_bytes = 64 << 20};
    ptl_cpu_gemm_plan plan;
    ptl_cpu_plan_gemm(&product, &resources, &plan);
    ck_assert_int_gt(plan.tiles_down, 1);

    ptl_cpu_survey survey;
    ptl_cpu_start_survey(&survey);
    ptl_cpu_task task = {.plan = &plan, .survey = &survey};
    memset(surveyed, 0, sizeof surveyed);
    for (int64_t number = 0; number < plan.tasks; number++) {
        ptl_cpu_locate_task(&task, number);
        for (int64_t k = task.first_k; k < task.end_k; k += plan.step_depth)
            ptl_cpu_survey_step(&task, ptl_cpu_range_within(k, task.end_k, plan.step_depth));
    }
    int wrong = 0;
    for (int i = 0; i < COUNT(surveyed); i++)
        wrong += surveyed[i] != 1;
    ck_assert_int_eq(wrong, 0);
}

/* Contiguous and transposed, each with aligned and ragged rows, as a copy and as a sum. */
LOOP_TEST(results_that_bypass_the_cache_are_right, 8)
{
    const bool is_transposed = _i & 1;
    const int64_t side = _i & 2 ? 2901 : 2912;
    const bool is_add = _i & 4;
    const int64_t count = side * side;
    float *values = malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)i;
    scoped_tensor a = make_matrix(cpu_device, PORTILE_F32, side, side, values);
    scoped_tensor out = make_matrix(cpu_device, PORTILE_F32, side, side, NULL);
    if (is_transposed)
        assert_ok(portile_tensor_transpose(&a, 0, 1, &a));
    assert_ok(is_add ? portile_add(cpu_device, &a, &a, &out, NULL)
                     : portile_copy(cpu_device, &a, &out, NULL));

    assert_ok(portile_buffer_read(out.buffer, 0, values, count * (int64_t)sizeof *values));
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t source = is_transposed ? i % side * side + i / side : i;
        wrong += values[i] != (float)(is_add ? 2 * source : source);
    }
    ck_assert_int_eq(wrong, 0);
    free(values);
}

/* Large enough to be staged in the work space, of which there is too little for every thread. */
LOOP_TEST(large_transpositions_convert, 4)
{
    enum { ROWS = 1501, COLS = 1411 };
    const portile_dtype from = _i & 1 ? PORTILE_F16 : PORTILE_F32;
    const portile_dtype to = _i & 2 ? PORTILE_F16 : PORTILE_F32;
    scoped_device device =
        open_device_with("cpu", (portile_device_options){.threads = 9, .workspace_bytes = 4 << 20});
    void *data = calloc((size_t)ROWS * COLS, sizeof(float));
    for (int i = 0; i < ROWS * COLS; i++)
        sweep_store(from, data, i, i % 2039);
    scoped_tensor a = make_matrix(device, from, COLS, ROWS, data);
    scoped_tensor out = make_matrix(device, to, ROWS, COLS, NULL);
    assert_ok(portile_tensor_transpose(&a, 0, 1, &a));
    assert_ok(portile_copy(device, &a, &out, NULL));

    assert_ok(portile_buffer_read(out.buffer, 0, data, portile_buffer_size(out.buffer)));
    int wrong = 0;
    for (int i = 0; i < ROWS * COLS; i++)
        wrong += sweep_load(to, data, i) != (i % COLS * ROWS + i / COLS) % 2039;
    ck_assert_int_eq(wrong, 0);
    free(data);
}
