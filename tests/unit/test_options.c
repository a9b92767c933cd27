/* Structs that start with their size, as callers built against other releases pass them. */
#include "tests/support.h"

#include <portile/opencl.h>

FIXTURE(open_cpu, close_cpu)

LOOP_TEST(an_operation_takes_a_larger_struct_with_a_zero_tail, op_count)
{
    scoped_call call = make_sample(cpu_device, op_list[_i]);
    const size_t size = call.options.common.size;
    unsigned char *last_byte = (unsigned char *)&call.options + size + 7;

    call.options.common.size = 0;
    assert_fails(op_run(&call), PORTILE_INVALID, "size 0");
    call.options.common.size = size + 8;
    *last_byte = 1;
    assert_fails(op_run(&call), PORTILE_UNSUPPORTED, "options");
    ck_assert(sweep_call_wrote_nothing(&call));
    *last_byte = 0;
    assert_ok(op_run(&call));
    ck_assert(sweep_call_has_result(&call));
}

/* The struct once ended before `state`, so whatever follows it there is not ours to read. */
TEST(taylor_attention_takes_its_shorter_options)
{
    scoped_call call = make_sample(cpu_device, &op_taylor_attention);
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    options.size = offsetof(portile_taylor_attention_options, state);
    memset((char *)&options + options.size, 0xff, sizeof options - options.size);
    const portile_tensor *x = call.tensors;
    assert_ok(portile_taylor_attention(cpu_device, &x[0], &x[1], &x[2], &x[3], &options));
    ck_assert(sweep_call_has_result(&call));
}

/* The released struct ends before `bias`. */
TEST(matmul_takes_its_shorter_options)
{
    scoped_call call = make_sample(cpu_device, &op_matmul);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    options.size = offsetof(portile_matmul_options, bias);
    memset((char *)&options + options.size, 0xff, sizeof options - options.size);
    const portile_tensor *x = call.tensors;
    assert_ok(portile_matmul(cpu_device, &x[0], &x[1], &x[2], &options));
    ck_assert(sweep_call_has_result(&call));
}

LOOP_TEST(null_means_the_defaults, op_count)
{
    scoped_call call = make_sample(cpu_device, op_list[_i]);
    call.omits_options = true;
    /* The values of the optional outputs may depend on the options that a sample adjusts. */
    if (call.op->examples->adjust)
        memset(call.is_given, 0, sizeof call.is_given);
    assert_ok(op_run(&call));
    ck_assert(sweep_call_has_result(&call));
}

LOOP_TEST(cpu_refuses_events, op_count)
{
    const portile_cl_events events = PORTILE_CL_EVENTS_INIT;
    scoped_call call = make_sample(cpu_device, op_list[_i]);
    call.options.common.events = &events;
    assert_fails(op_run(&call), PORTILE_INVALID, "events");
    ck_assert(sweep_call_wrote_nothing(&call));
}

TEST(device_options_may_be_larger)
{
    struct {
        portile_device_options known;
        int64_t later;
    } options = {PORTILE_DEVICE_OPTIONS_INIT, 1};
    scoped_device device = NULL;
    options.known.threads = 3;
    options.known.size = 0;
    assert_fails(portile_device_open("cpu", &options.known, &device), PORTILE_INVALID, "size 0");
    options.known.size = sizeof options;
    assert_fails(portile_device_open("cpu", &options.known, &device), PORTILE_UNSUPPORTED,
                 "options");
    options.later = 0;
    assert_ok(portile_device_open("cpu", &options.known, &device));
    ck_assert_int_eq(info_of(device).compute_units, 3);
}

TEST(bad_device_options_are_refused)
{
    const portile_device_options defaults = PORTILE_DEVICE_OPTIONS_INIT;
    portile_device_options options = defaults;
    portile_device *device = NULL;
    options.threads = -2;
    assert_fails(portile_device_open("cpu", &options, &device), PORTILE_INVALID, "threads is -2");
    options = defaults;
    options.workspace_bytes = (4 << 20) - 1;
    assert_fails(portile_device_open("cpu", &options, &device), PORTILE_INVALID, "4194303");
    options = defaults;
    memset(options.kernels, 'x', sizeof options.kernels);
    assert_fails(portile_device_open("cpu", &options, &device), PORTILE_INVALID, "kernels");
    ck_assert_ptr_null(device);
}

TEST(info_is_filled_up_to_its_size)
{
    struct {
        portile_device_info known;
        int64_t later, beyond;
    } info = {PORTILE_DEVICE_INFO_INIT, -1, -1};
    info.known.size = 0;
    assert_fails(portile_device_describe(0, &info.known), PORTILE_INVALID, "size 0");
    info.known.size = sizeof info.known + sizeof info.later;
    assert_ok(portile_device_describe(0, &info.known));
    ck_assert_str_eq(info.known.name, "cpu");
    ck_assert_int_eq(info.later, 0);
    ck_assert_int_eq(info.beyond, -1);
}
