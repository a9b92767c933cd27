/* How work reaches a described device: in slices that its watchdog allows, and through shortages.
 */
#include "mock.h"
#include "tests/support.h"

#include <math.h>

enum { MIB = 1 << 20 };

static ptl_cl_functions driver;
static struct {
    double items, unflushed, most_unflushed; /* work-items */
    int launches, flushes;
} seen;

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                 const size_t *offset, const size_t *items, const size_t *group,
                                 cl_uint wait_count, const cl_event *wait_list, cl_event *done)
{
    seen.launches++;
    seen.items += (double)*items;
    seen.unflushed += (double)*items;
    seen.most_unflushed = fmax(seen.most_unflushed, seen.unflushed);
    return driver.EnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, wait_count,
                                       wait_list, done);
}

static cl_int CL_API_CALL flush(cl_command_queue queue)
{
    seen.flushes++;
    seen.unflushed = 0;
    return driver.Flush(queue);
}

static void watch_launches(void)
{
    driver = ptl_cl;
    ptl_cl.EnqueueNDRangeKernel = launch;
    ptl_cl.Flush = flush;
}

static portile_device *wrap_a_queue(void)
{
    cl_device_id id = mock_device();
    cl_context context = ptl_cl.CreateContext(NULL, 1, &id, NULL, NULL, NULL);
    portile_device *device = NULL;
    assert_ok(
        portile_cl_wrap_queue(ptl_cl.CreateCommandQueue(context, id, 0, NULL), NULL, &device));
    return device;
}

/* An Iris Xe peaks at 10^12 multiply-adds a second, and moves about 5 * 10^10 bytes. Each case
 * returns the least time that it could take there. */
static double multiply(portile_device *device)
{
    const portile_tensor a = make_matrix(device, PORTILE_F32, 8192, 8192, NULL);
    const portile_tensor c = make_matrix(device, PORTILE_F32, 8192, 8192, NULL);
    assert_ok(portile_matmul(device, &a, &a, &c, NULL));
    return 0x1p39 / 1e12;
}

/* Enough tiles to fill the chip, each with a sum that would take seconds. */
static double multiply_long_sums(portile_device *device)
{
    portile_tensor a = make_matrix(device, PORTILE_F32, 1, MIB + 4096, NULL);
    a.shape[0] = 4096;
    a.shape[1] = MIB;
    a.strides[0] = 1;
    portile_tensor b;
    assert_ok(portile_tensor_transpose(&a, 0, 1, &b));
    const portile_tensor c = make_matrix(device, PORTILE_F32, 4096, 4096, NULL);
    assert_ok(portile_matmul(device, &a, &b, &c, NULL));
    return 0x1p44 / 1e12;
}

static double attend(portile_device *device)
{
    enum { KEYS = 16384 };
    const portile_tensor q = make_matrix(device, PORTILE_F32, MIB, 128, NULL);
    const portile_tensor k = make_matrix(device, PORTILE_F32, KEYS, 128, NULL);
    const portile_tensor out = make_matrix(device, PORTILE_F32, MIB, 128, NULL);
    assert_ok(portile_taylor_attention(device, &q, &k, &k, &out, NULL));
    return (double)(MIB + KEYS) * 128 * (129 * 130 / 2.0) / 1e12;
}

/* A slice leaves time for one query in 16 to take all the keys directly. */
static double attend_to_many_keys(portile_device *device)
{
    const portile_tensor x = make_matrix(device, PORTILE_F32, MIB, 128, NULL);
    const portile_tensor out = make_matrix(device, PORTILE_F32, MIB, 128, NULL);
    assert_ok(portile_taylor_attention(device, &x, &x, &x, &out, NULL));
    return 2.0 * MIB * 128 * (129 * 130 / 2.0 + MIB / 16.0) / 1e12;
}

static double add_and_normalise_often(portile_device *device)
{
    const portile_tensor x = make_matrix(device, PORTILE_F32, 16384, 16384, NULL);
    for (int i = 0; i < 10; i++) {
        assert_ok(portile_add(device, &x, &x, &x, NULL));
        assert_ok(portile_softmax(device, &x, &x, NULL));
    }
    return 40 * 0x1p30 / 5e10;
}

static double (*const long_work[])(portile_device *) = {
    multiply, multiply_long_sums, attend, attend_to_many_keys, add_and_normalise_often};

/* The last turn is the product on a wrapped queue. */
LOOP_TEST(a_slow_gpu_gets_long_work_in_flushed_slices, COUNT(long_work) + 1)
{
    mock.is_intel = mock.is_small = true;
    install_mock();
    portile_device *device = _i < COUNT(long_work) ? open_device(MOCK) : wrap_a_queue();
    watch_launches();
    const double seconds = long_work[_i % COUNT(long_work)](device);
    ck_assert_double_le(seconds / seen.flushes, 0.1);
    ck_assert_double_ge(seconds / seen.flushes, 0.01);
    /* In a product, all work-items have the same work. */
    if (long_work[_i % COUNT(long_work)] == multiply ||
        long_work[_i % COUNT(long_work)] == multiply_long_sums)
        ck_assert_double_le(seconds * seen.most_unflushed / seen.items, 0.1);
}

TEST(a_fast_gpu_gets_it_whole)
{
    install_mock();
    portile_device *device = wrap_a_queue();
    watch_launches();
    (void)multiply(device);
    ck_assert_int_eq(seen.launches, 2); /* the second is for any marked tiles */
    ck_assert_int_eq(seen.flushes, 0);
}

TEST(a_short_f32_product_on_hopper_is_one_launch)
{
    install_mock();
    portile_device *device = wrap_a_queue();
    const portile_tensor a = make_matrix(device, PORTILE_F32, 1024, 1024, NULL);
    const portile_tensor c = make_matrix(device, PORTILE_F32, 1024, 1024, NULL);
    watch_launches();
    assert_ok(portile_matmul(device, &a, &a, &c, NULL));
    ck_assert_str_eq(portile_last_kernel(), "wgmma-tf32 128x64x32");
    ck_assert_int_eq(seen.launches, 1);
}

/* The N and K of a decoder's weights. */
static const int64_t layers[][2] = {{512, 2048}, {8192, 2048}, {2048, 8192}, {128256, 2048}};

LOOP_TEST(a_linear_layer_on_one_row_is_one_launch, COUNT(layers))
{
    install_mock();
    portile_device *device = wrap_a_queue();
    scoped_tensor x = make_matrix(device, PORTILE_BF16, 1, layers[_i][1], NULL);
    scoped_tensor weight = make_matrix(device, PORTILE_BF16, layers[_i][0], layers[_i][1], NULL);
    scoped_tensor bias = make_matrix(device, PORTILE_F32, 1, layers[_i][0], NULL);
    scoped_tensor y = make_matrix(device, PORTILE_BF16, 1, layers[_i][0], NULL);
    portile_tensor turned;
    assert_ok(portile_tensor_transpose(&weight, 0, 1, &turned));
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.bias = &bias;
    options.activation = PORTILE_ACTIVATION_SILU;
    options.beta = 1;
    watch_launches();
    assert_ok(portile_matmul(device, &x, &turned, &y, &options));
    ck_assert_str_eq(portile_last_kernel(), "fma vector");
    ck_assert_int_eq(seen.launches, 1);
}

/* Each small operation of a transformer block. */
static void run_a_block(portile_device *device, int64_t rows, int64_t cols)
{
    scoped_tensor x = make_matrix(device, PORTILE_BF16, rows, cols, NULL);
    scoped_tensor table = make_matrix(device, PORTILE_BF16, 1, cols, NULL);
    scoped_tensor angles = make_matrix(device, PORTILE_F32, rows, cols / 2, NULL);
    scoped_tensor indices = make_matrix(device, PORTILE_I32, rows, 1, NULL);
    indices.rank = 1;
    assert_ok(portile_take(device, &table, &indices, &x, NULL));
    assert_ok(portile_rms_norm(device, &x, &table, &x, NULL));
    assert_ok(portile_layer_norm(device, &x, &table, &table, &x, NULL));
    assert_ok(portile_rotary(device, &x, &angles, &angles, &x, NULL));
    assert_ok(portile_mul(device, &x, &table, &x, NULL));
}

LOOP_TEST(each_operation_on_one_row_is_one_launch, 2)
{
    install_mock();
    portile_device *device = wrap_a_queue();
    watch_launches();
    run_a_block(device, 1, _i ? 16384 : 2048);
    ck_assert_int_eq(seen.launches, 5);
}

TEST(rows_of_any_number_and_width_need_few_programs)
{
    install_mock();
    portile_device *device = wrap_a_queue();
    run_a_block(device, 1, 64);
    const int first = mock.compiles;
    for (int64_t rows = 100000; rows > 0; rows = rows * 3 / 4)
        run_a_block(device, rows, 64);
    ck_assert_int_eq(mock.compiles, first);
    for (int64_t cols = 100000; cols > 0; cols = cols * 3 / 4)
        run_a_block(device, 2, cols);
    /* At most two more for each operation but mul. */
    ck_assert_int_gt(mock.compiles, first);
    ck_assert_int_le(mock.compiles, first + 4 * 2);
}

static cl_int CL_API_CALL write_after_a_shortage(cl_command_queue queue, cl_mem buffer,
                                                 cl_bool blocks, size_t offset, size_t bytes,
                                                 const void *data, cl_uint waits,
                                                 const cl_event *list, cl_event *done)
{
    static bool has_failed;
    if (has_failed)
        return driver.EnqueueWriteBuffer(queue, buffer, blocks, offset, bytes, data, waits, list,
                                         done);
    has_failed = true;
    return CL_OUT_OF_RESOURCES;
}

TEST(a_device_outlives_a_passing_shortage)
{
    install_mock();
    portile_device *device = open_device(MOCK);
    const portile_tensor x = make_matrix(device, PORTILE_F32, 1, 1, NULL);
    driver = ptl_cl;
    ptl_cl.EnqueueWriteBuffer = write_after_a_shortage;
    assert_fails(portile_tensor_write(&x, &(float){3}, 4), PORTILE_OUT_OF_MEMORY, "memory");
    assert_ok(portile_tensor_write(&x, &(float){3}, 4));
    assert_floats(&x, 1, &(float){3});
}

/* NVIDIA's driver finds a shortage only at a buffer's first use: a launch, or a write. */
LOOP_TEST(the_pool_gives_way_at_a_buffers_first_use, 4)
{
    install_mock();
    mock.memory = (size_t)50 * MIB;
    portile_device *device = _i < 2 ? open_device(MOCK) : wrap_a_queue();
    portile_buffer_release(make_matrix(device, PORTILE_F32, 10, MIB, NULL).buffer);
    const portile_tensor x = make_matrix(device, PORTILE_F32, 5, MIB, NULL);
    assert_ok(_i % 2 ? portile_buffer_write(x.buffer, 0, "", 1)
                     : portile_add(device, &x, &x, &x, NULL));
}
