/* What the sweep doesn't reach in the best cpu unit: results large enough to bypass the cache, and
 * the bottom of bf16's range, where AMX has rules of its own. */
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <stdlib.h>

/* A matrix in which every element is `value`. */
static portile_tensor filled(portile_device *device, portile_dtype dtype, int64_t rows,
                             int64_t cols, double value)
{
    void *data = calloc((size_t)(rows * cols), sizeof(float));
    for (int64_t i = 0; i < rows * cols; i++)
        sweep_store(dtype, data, i, value);
    portile_tensor tensor;
    assert_ok(portile_tensor_create(device, dtype, 2, (int64_t[]){rows, cols}, data, &tensor));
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
    portile_device *device = open_device("cpu");
    const portile_tensor a = filled(device, PORTILE_BF16, 64, 64, x);
    const portile_tensor b = filled(device, PORTILE_BF16, 64, 64, y);
    const portile_tensor c = filled(device, PORTILE_F32, 64, 64, 0);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.precision = precision;
    assert_ok(portile_matmul(device, &a, &b, &c, &options));
    const float sum = first_of(&c);
    portile_buffer_release(a.buffer);
    portile_buffer_release(b.buffer);
    portile_buffer_release(c.buffer);
    portile_device_release(device);
    return sum / 64;
}

START_TEST(the_least_normal_bf16_counts)
{
    ck_assert(product_of(0x1.02p-126, 1, PORTILE_PRECISION_DEFAULT) == 0x1.02p-126F);
    ck_assert(product_of(0x1p-63, 0x1p-63, PORTILE_PRECISION_DEFAULT) == 0x1p-126F);
}
END_TEST

START_TEST(ieee_keeps_subnormal_bf16)
{
    ck_assert(product_of(0x1p-130, 0x1p100, PORTILE_PRECISION_IEEE) == 0x1p-30F);
    ck_assert(product_of(0x1p-70, 0x1p-70, PORTILE_PRECISION_IEEE) == 0x1p-140F);
}
END_TEST

/* The square of each factor has 15 significant bits, of which AMX would flush the last. */
START_TEST(small_pair_products_keep_every_bit)
{
    static const double scales[] = {0x1p-55, 0x1p-57, 0x1p-62};
    const double factor = 0x1.02p0 * scales[_i];
    portile_device *device = open_device("cpu");
    const portile_tensor k = filled(device, PORTILE_BF16, 64, 16, factor);
    const portile_tensor v = filled(device, PORTILE_BF16, 64, 64, 0x1p60);
    const portile_tensor out = filled(device, PORTILE_F32, 16 * 15 / 2, 64, 0);
    assert_ok(portile_k_cross_mm(device, &k, &v, &out, NULL));
    ck_assert(first_of(&out) == 2 * 64 * factor * factor * 0x1p60);
    portile_buffer_release(k.buffer);
    portile_buffer_release(v.buffer);
    portile_buffer_release(out.buffer);
    portile_device_release(device);
}
END_TEST

/* Contiguous and transposed, each with aligned and ragged rows, as a copy and as a sum. */
START_TEST(results_that_bypass_the_cache_are_right)
{
    const bool is_transposed = _i & 1;
    const int64_t side = _i & 2 ? 2901 : 2912;
    const bool is_add = _i & 4;
    const int64_t count = side * side;
    float *values = malloc((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)i;
    portile_device *device = open_device("cpu");
    const int64_t shape[] = {side, side};
    portile_tensor a;
    portile_tensor out;
    assert_ok(portile_tensor_create(device, PORTILE_F32, 2, shape, values, &a));
    assert_ok(portile_tensor_create(device, PORTILE_F32, 2, shape, NULL, &out));
    if (is_transposed)
        assert_ok(portile_tensor_transpose(&a, 0, 1, &a));
    assert_ok(is_add ? portile_add(device, &a, &a, &out, NULL)
                     : portile_copy(device, &a, &out, NULL));

    assert_ok(portile_buffer_read(out.buffer, 0, values, count * (int64_t)sizeof *values));
    int64_t wrong = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t source = is_transposed ? i % side * side + i / side : i;
        wrong += values[i] != (float)(is_add ? 2 * source : source);
    }
    ck_assert_int_eq(wrong, 0);
    free(values);
    portile_buffer_release(a.buffer);
    portile_buffer_release(out.buffer);
    portile_device_release(device);
}
END_TEST

/* Large enough to be staged in the work space, of which there is too little for every thread. */
START_TEST(large_transpositions_convert)
{
    enum { ROWS = 1501, COLS = 1411 };
    const portile_dtype from = _i & 1 ? PORTILE_F16 : PORTILE_F32;
    const portile_dtype to = _i & 2 ? PORTILE_F16 : PORTILE_F32;
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 9;
    options.workspace_bytes = 4 << 20;
    portile_device *device = NULL;
    assert_ok(portile_device_open("cpu", &options, &device));
    void *data = calloc((size_t)ROWS * COLS, sizeof(float));
    for (int i = 0; i < ROWS * COLS; i++)
        sweep_store(from, data, i, i % 2039);
    portile_tensor a;
    portile_tensor out;
    assert_ok(portile_tensor_create(device, from, 2, (int64_t[]){COLS, ROWS}, data, &a));
    assert_ok(portile_tensor_create(device, to, 2, (int64_t[]){ROWS, COLS}, NULL, &out));
    assert_ok(portile_tensor_transpose(&a, 0, 1, &a));
    assert_ok(portile_copy(device, &a, &out, NULL));

    assert_ok(portile_buffer_read(out.buffer, 0, data, portile_buffer_size(out.buffer)));
    int wrong = 0;
    for (int i = 0; i < ROWS * COLS; i++)
        wrong += sweep_load(to, data, i) != (i % COLS * ROWS + i / COLS) % 2039;
    ck_assert_int_eq(wrong, 0);
    free(data);
    portile_buffer_release(a.buffer);
    portile_buffer_release(out.buffer);
    portile_device_release(device);
}
END_TEST

Suite *make_suite(void)
{
    Suite *suite = suite_create("cpu_units");
    TCase *tests = add_case(suite, "units");
    tcase_add_test(tests, the_least_normal_bf16_counts);
    tcase_add_test(tests, ieee_keeps_subnormal_bf16);
    tcase_add_loop_test(tests, small_pair_products_keep_every_bit, 0, 3);
    tcase_add_loop_test(tests, results_that_bypass_the_cache_are_right, 0, 8);
    tcase_add_loop_test(tests, large_transpositions_convert, 0, 4);
    return suite;
}
