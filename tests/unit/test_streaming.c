/* What the sweep doesn't reach in the operations on rows: results so large that a CPU's kernels
 * bypass the cache. */
#include "cpu/operations.h"
#include "tests/support.h"
#include "tests/sweep/numbers.h"

#include <stdlib.h>

enum { RMS_NORM, LAYER_NORM, HALVES, NEIGHBOURS, TAKE, KINDS };
enum { PERIOD = 7 };

/* Gives each row of `out` the result of x's row number `row % PERIOD`. */
static void run_on_rows(portile_device *device, int kind, portile_tensor x,
                        const portile_tensor *out)
{
    const int64_t periods = out->shape[0] / PERIOD;
    const int64_t cols = x.shape[1];
    portile_tensor result;
    assert_ok(portile_tensor_reshape(out, 3, (int64_t[]){periods, PERIOD, cols}, &result));
    portile_tensor angles = x;
    angles.shape[1] /= 2;
    portile_rotary_options options = PORTILE_ROTARY_OPTIONS_INIT;
    options.is_interleaved = kind == NEIGHBOURS;
    scoped_tensor indices =
        make_matrix(device, PORTILE_I32, 1, PERIOD, (int32_t[]){3, 0, -1, 6, 6, PERIOD, 1});
    indices.shape[0] = periods;
    indices.strides[0] = 0;
    if (kind == RMS_NORM)
        assert_ok(portile_rms_norm(device, &x, &x, &result, NULL));
    else if (kind == LAYER_NORM)
        assert_ok(portile_layer_norm(device, &x, &x, &x, &result, NULL));
    else if (kind == TAKE)
        assert_ok(portile_take(device, &x, &indices, &result, NULL));
    else
        assert_ok(portile_rotary(device, &x, &angles, &angles, &result, &options));
}

static void compare_with_small_results(portile_device *device, portile_dtype dtype, int64_t cols)
{
    const int64_t bytes = PERIOD * cols * portile_dtype_size(dtype);
    const int64_t periods = PTL_CPU_UNCACHED_BYTES / bytes + 1;
    char *expected = malloc((size_t)bytes);
    char *actual = malloc((size_t)(periods * bytes));
    sweep_fill_normal(&(sweep_random){1}, dtype, expected, PERIOD * cols);
    scoped_tensor x = make_matrix(device, dtype, PERIOD, cols, expected);
    scoped_tensor small = make_matrix(device, dtype, PERIOD, cols, NULL);
    scoped_tensor large = make_matrix(device, dtype, periods * PERIOD, cols, NULL);
    for (int kind = 0; kind < KINDS; kind++) {
        run_on_rows(device, kind, x, &small);
        run_on_rows(device, kind, x, &large);
        assert_ok(portile_buffer_read(small.buffer, 0, expected, bytes));
        assert_ok(portile_buffer_read(large.buffer, 0, actual, periods * bytes));
        int wrong = 0;
        for (int64_t i = 0; i < periods; i++)
            wrong += memcmp(actual + i * bytes, expected, (size_t)bytes) != 0;
        ck_assert_msg(wrong == 0, "kind %d, %s, %d columns: %d periods differ", kind,
                      portile_dtype_name(dtype), (int)cols, wrong);
    }
    free(expected);
    free(actual);
}

/* Short and long rows of whole cache lines, one whose halves aren't, and ragged ones. */
LOOP_TEST(rows_that_bypass_the_cache_have_the_usual_bits, 2)
{
    static const int widths[] = {128, 2112, 40000, 96, 1002, 2050};
    scoped_device device = open_device(_i ? POCL : "cpu");
    for (portile_dtype dtype = PORTILE_F32; dtype <= PORTILE_BF16; dtype++) {
        for (int i = 0; i < COUNT(widths); i++)
            compare_with_small_results(device, dtype, widths[i]);
    }
}
