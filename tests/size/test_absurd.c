/* Sizes that nothing could hold or finish are refused, by a process with little memory to spare. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define HUGE_LENGTH (INT64_C(1) << 40)
#define SPARE_BYTES (256 << 20)

static void cap_memory(void)
{
    char text[64] = "";
    FILE *sizes = fopen("/proc/self/statm", "r");
    ck_assert(sizes && fgets(text, sizeof text, sizes));
    fclose(sizes);
    const rlim_t cap = strtoul(text, NULL, 10) * (rlim_t)getpagesize() + SPARE_BYTES;
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = cap;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

/* A driver needs room to start and to compile. */
static void lift_cap(void)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

/* One element, repeated. */
static portile_tensor repeated(const portile_tensor *element, int64_t rows, int64_t cols)
{
    return (portile_tensor){PORTILE_F32, 4, 0, {1, 1, rows, cols}, {0}, element->buffer};
}

TEST_ON_EACH_DEVICE(nothing_absurd_is_allocated)
{
    portile_device *device = open_device(name);
    cap_memory();
    portile_tensor tensor;
    portile_buffer *buffer;
    portile_layout *layout;
    const uint8_t mask[1] = {1};
    assert_fails(portile_buffer_create(device, INT64_MAX, &buffer), PORTILE_OUT_OF_MEMORY,
                 "holds at most");
    assert_fails(portile_tensor_create(device, PORTILE_F16, 2, (int64_t[]){HUGE_LENGTH, 1024}, NULL,
                                       &tensor),
                 PORTILE_OUT_OF_MEMORY, "holds at most");
    assert_fails(portile_tensor_create(device, PORTILE_F16, 2,
                                       (int64_t[]){HUGE_LENGTH, HUGE_LENGTH}, NULL, &tensor),
                 PORTILE_INVALID, "overflows");
    assert_fails(portile_layout_create(device, mask, 1, HUGE_LENGTH, 1, 16, &layout),
                 PORTILE_INVALID, "overflow");
    assert_fails(portile_layout_create(device, mask, 1 << 20, 1 << 20, 1, 16, &layout),
                 PORTILE_INVALID, "overflow");
    lift_cap();
    assert_function_works(device, CALL_ADD);
    portile_device_release(device);
}

START_TEST(what_exceeds_the_cap_is_refused)
{
    portile_device *device = open_device("cpu");
    cap_memory();
    portile_buffer *buffer;
    portile_layout *layout;
    assert_fails(portile_buffer_create(device, 2 * SPARE_BYTES, &buffer), PORTILE_OUT_OF_MEMORY,
                 "no memory");
    assert_fails(portile_layout_create(device, NULL, 1, 1 << 30, 0, 16, &layout),
                 PORTILE_OUT_OF_MEMORY, "no host memory");
    assert_function_works(device, CALL_MATMUL);
    portile_device_release(device);
}
END_TEST

TEST_ON_EACH_DEVICE(endless_work_is_refused)
{
    enum { SIDE = 64 };
    portile_device *device = open_device(name);
    portile_tensor one = make_floats(device, 1, (float[]){1});
    portile_tensor out;
    portile_layout *layout;
    assert_ok(
        portile_tensor_create(device, PORTILE_F32, 4, (int64_t[]){1, 1, SIDE, SIDE}, NULL, &out));
    assert_ok(portile_layout_create(device, (uint8_t[]){1}, 1, 1, 1, SIDE, &layout));
    cap_memory();

    const int64_t depth = INT64_C(1) << 54;
    const portile_tensor wide = repeated(&one, SIDE, depth);
    const portile_tensor tall = repeated(&one, depth, SIDE);
    const portile_tensor square = repeated(&one, SIDE, SIDE);
    const portile_tensor four_wide = repeated(&one, depth, 4);
    portile_tensor six_pairs;
    assert_ok(portile_tensor_slice(&out, 2, 0, 6, 1, &six_pairs));
    assert_fails(portile_matmul(device, &wide, &tall, &out, NULL), PORTILE_INVALID, "2^60");
    assert_fails(portile_blocksparse_matmul(device, layout, PORTILE_SDD, &wide, &tall, &out, NULL),
                 PORTILE_INVALID, "2^60");
    assert_fails(portile_k_cross_mm(device, &four_wide, &tall, &six_pairs, NULL), PORTILE_INVALID,
                 "2^60");
    assert_fails(portile_taylor_attention(device, &square, &tall, &tall, &out, NULL),
                 PORTILE_INVALID, "2^60");

    /* A result can't be broadcast, so it is as large as its buffer at most. */
    assert_fails(portile_add(device, &wide, &wide, &wide, NULL), PORTILE_INVALID,
                 "overlaps itself");
    assert_fails(portile_softmax(device, &wide, &wide, NULL), PORTILE_INVALID, "overlaps itself");
    float value = 0;
    assert_fails(portile_tensor_read(&wide, &value, sizeof value), PORTILE_INVALID, "bytes");

    lift_cap();
    portile_layout_release(layout);
    portile_tensor_release(&out);
    portile_tensor_release(&one);
    portile_device_release(device);
}

Suite *make_suite(void)
{
    Suite *suite = suite_create("absurd shapes");
    TCase *tests = add_case(suite, "absurd shapes");
    tcase_add_test(tests, nothing_absurd_is_allocated);
    tcase_add_test(tests, what_exceeds_the_cap_is_refused);
    tcase_add_test(tests, endless_work_is_refused);
    return suite;
}
