/* Handles can be released in any order, with work still queued. */
#include "support.h"

START_TEST(null_handles_are_accepted)
{
    ck_assert_ptr_null(portile_device_retain(NULL));
    ck_assert_ptr_null(portile_buffer_retain(NULL));
    ck_assert_ptr_null(portile_layout_retain(NULL));
    portile_device_release(NULL);
    portile_buffer_release(NULL);
    portile_layout_release(NULL);
    ck_assert_int_eq(portile_buffer_size(NULL), 0);
    ck_assert_ptr_null(portile_buffer_device(NULL));
    ck_assert_int_eq(portile_layout_nnz(NULL), 0);
    assert_fails(portile_device_wait(NULL), PORTILE_INVALID, "device");
}
END_TEST

enum { DEVICE, INPUTS, LAYOUT, HANDLE_KINDS };

static void release(sweep_call *call, int kind)
{
    if (kind == DEVICE) {
        portile_device_release(call->device);
    } else if (kind == INPUTS) {
        portile_buffer_release(call->owned[0]);
        portile_buffer_release(call->owned[1]);
    } else {
        portile_layout_release(call->layout);
    }
}

TEST_ON_EACH_DEVICE(the_output_outlives_everything_else)
{
    for (int first = 0; first < HANDLE_KINDS; first++) {
        for (int step = 1; step < HANDLE_KINDS; step++) {
            sweep_call call;
            assert_ok(sweep_call_prepare(open_device(name), CALL_BLOCKSPARSE, &call));
            assert_ok(sweep_call_make(&call));
            for (int i = 0; i < HANDLE_KINDS; i++)
                release(&call, (first + i * step) % HANDLE_KINDS);
            ck_assert(sweep_call_has_result(&call));
            portile_buffer_release(call.owned[2]);
        }
    }
}

TEST_ON_EACH_DEVICE(any_handle_can_go_last_with_work_queued)
{
    for (int first = 0; first < HANDLE_KINDS; first++) {
        sweep_call call;
        assert_ok(sweep_call_prepare(open_device(name), CALL_BLOCKSPARSE, &call));
        for (int i = 0; i < 20; i++)
            assert_ok(sweep_call_make(&call));
        portile_buffer_release(call.owned[2]);
        for (int i = 0; i < HANDLE_KINDS; i++)
            release(&call, (first + i) % HANDLE_KINDS);
    }
    portile_device *device = open_device(name);
    assert_function_works(device, CALL_BLOCKSPARSE);
    portile_device_release(device);
}

TEST_ON_EACH_DEVICE(a_retained_handle_survives_a_release)
{
    portile_device *device = open_device(name);
    sweep_call call;
    assert_ok(sweep_call_prepare(device, CALL_BLOCKSPARSE, &call));
    ck_assert_ptr_eq(portile_layout_retain(call.layout), call.layout);
    for (int i = 0; i < 3; i++)
        ck_assert_ptr_eq(portile_buffer_retain(call.owned[i]), call.owned[i]);
    sweep_call_free(&call);
    /* From here on, only the buffers and the layout keep the device. */
    portile_device_release(device);
    assert_ok(sweep_call_make(&call));
    assert_ok(portile_device_wait(portile_buffer_device(call.c.buffer)));
    ck_assert(sweep_call_has_result(&call));
    sweep_call_free(&call);
}

TEST_ON_EACH_DEVICE(a_device_works_again_after_closing)
{
    for (int round = 0; round < 3; round++) {
        portile_device *device = open_device(name);
        assert_function_works(device, CALL_MATMUL);
        portile_device_release(device);
    }
}

Suite *make_suite(void)
{
    Suite *suite = suite_create("lifetimes");
    TCase *tests = add_case(suite, "lifetimes");
    tcase_add_test(tests, null_handles_are_accepted);
    tcase_add_test(tests, the_output_outlives_everything_else);
    tcase_add_test(tests, any_handle_can_go_last_with_work_queued);
    tcase_add_test(tests, a_retained_handle_survives_a_release);
    tcase_add_test(tests, a_device_works_again_after_closing);
    return suite;
}
