/* Sizes that nothing could hold or finish are refused, by a process with little memory to spare. */
#include "support.h"

#define HUGE_LENGTH (INT64_C(1) << 40)
#define SPARE_BYTES (256 << 20)

TEST_ON_EACH_DEVICE(nothing_absurd_is_allocated)
{
    scoped_device device = open_device(name);
    cap_memory(SPARE_BYTES);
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
    lift_memory_cap();
    assert_sample_works(device, &op_add);
}

TEST(what_exceeds_the_cap_is_refused)
{
    scoped_device device = open_device("cpu");
    cap_memory(SPARE_BYTES);
    portile_buffer *buffer;
    portile_layout *layout;
    assert_fails(portile_buffer_create(device, 2 * SPARE_BYTES, &buffer), PORTILE_OUT_OF_MEMORY,
                 "no memory");
    assert_fails(portile_layout_create(device, NULL, 1, 1 << 30, 0, 16, &layout),
                 PORTILE_OUT_OF_MEMORY, "no host memory");
    assert_sample_works(device, &op_matmul);
}

TEST_ON_EACH_DEVICE(endless_work_is_refused)
{
    scoped_device device = open_device(name);
    scoped_tensor one = make_floats(device, 1, (float[]){1});
    const portile_tensor wide = {PORTILE_F32, 4, 0, {1, 1, 64, OP_ENDLESS}, {0}, one.buffer};
    cap_memory(SPARE_BYTES);
    for (op_cursor at = {0}; op_next_example(&at, FOR_ENDLESS_WORK);) {
        scoped_call call;
        assert_ok(sweep_call_create(device, at.op, at.example, &call));
        assert_fails(op_run(&call), PORTILE_INVALID, "2^60");
    }

    /* A result can't be broadcast, so it is as large as its buffer at most. */
    assert_fails(portile_add(device, &wide, &wide, &wide, NULL), PORTILE_INVALID,
                 "overlaps itself");
    assert_fails(portile_softmax(device, &wide, &wide, NULL), PORTILE_INVALID, "overlaps itself");
    float value = 0;
    assert_fails(portile_tensor_read(&wide, &value, sizeof value), PORTILE_INVALID, "bytes");

    lift_memory_cap();
}
