/* Each request of each operation fails in turn: on "cpu", on the mock, and on PoCL. */
#include "cl/runtime/device.h"
#include "mock.h"
#include "src/handles.h"
#include "tests/sweep/numbers.h"
#include "trial.h"

#include <stdio.h>

enum { MOST_BYTES = 2 << 20 };

static op_cursor current;
static int examples_tried;

static op_call make_call(portile_device *device)
{
    op_call call;
    SET_UP(sweep_call_create(device, current.op, current.example, &call));
    return call;
}

static void release_all(op_call *call)
{
    portile_device_release(call->device);
    sweep_call_free(call);
}

/* Returns how many faults struck. */
static int try_examples(op_use use, const fault *kind, void (*run)(void))
{
    int struck = 0;
    for (current = (op_cursor){0}; op_next_example(&current, use); examples_tried++)
        struck += try_each_position(current.example->name, kind, run);
    return struck;
}

/* All tensors, inputs too, must end with the bits that they have when nothing fails. */
static void run_on_cpu(void)
{
    static char values[MOST_BYTES], expected[OP_MAX_TENSORS][MOST_BYTES], actual[MOST_BYTES];
    static const op_example *known;
    if (known != current.example)
        sweep_fill_normal(&(sweep_random){1},
                          current.example->dtype ? current.example->dtype : PORTILE_F32, values,
                          MOST_BYTES / 4);
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 4;
    portile_device *device = NULL;
    SET_UP(portile_device_open("cpu", &options, &device));
    op_call call = make_call(device);
    for (int i = 0; i < OP_MAX_TENSORS; i++)
        if (call.owned[i])
            SET_UP(portile_buffer_write(call.owned[i], 0, values + 64 * i,
                                        portile_buffer_size(call.owned[i])));
    STEP(op_run(&call));
    for (int i = 0; i < OP_MAX_TENSORS; i++) {
        const int64_t bytes = portile_buffer_size(call.owned[i]);
        if (call.owned[i])
            SET_UP(portile_buffer_read(call.owned[i], 0,
                                       known == current.example ? actual : expected[i], bytes));
        require(known != current.example || memcmp(actual, expected[i], (size_t)bytes) == 0,
                "the result differs");
    }
    known = current.example;
    TEAR_DOWN(release_all(&call));
}

LOOP_TEST(each_request_fails_on_cpu, HOST_FAULTS)
{
    const int struck = try_examples(FOR_FAULTS, &faults[_i], run_on_cpu);
    ck_assert_int_ge(struck, 30);
}

/* Without the self-tests, which would take most of the time, and have a test of their own. */
static portile_device *open_mock_quickly(void)
{
    portile_device *device = NULL;
    SET_UP(portile_device_open("opencl:0", &only_fma, &device));
    ptl_cl_device *state = device->state;
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        state->unit_local_bytes[unit] = ptl_cl_unit_local_bytes(&state->hardware, unit);
    return device;
}

static bool has_words(const char *text, const char *words)
{
    char first[32];
    const size_t length = strcspn(words, " ");
    (void)snprintf(first, sizeof first, "%.*s", (int)length + 1, words);
    return strstr(text, first) && strstr(text, words + length);
}

static void run_on_mock(void)
{
    op_call call = make_call(open_mock_quickly());
    cl_command_queue queue = NULL;
    cl_event ready = NULL;
    cl_event done = NULL;
    SET_UP(portile_cl_get_queue(call.device, &queue));
    (void)ptl_cl.EnqueueMarkerWithWaitList(queue, 0, NULL, &ready);
    call.options.common.events = &(portile_cl_events){sizeof(portile_cl_events), 1, &ready, &done};

    STEP(op_run(&call));
    require(was_lost() == !done, "only a call that succeeds gives an event");
    const char *struck = struck_function();
    require(!struck || strcmp(struck, "Flush") != 0 || has_any_step_failed(),
            "whoever waits for the event would hang");
    require(was_lost() || *warnings() ||
                has_words(portile_last_kernel(), current.example->on_hopper),
            portile_last_kernel());
    STEP(portile_device_wait(call.device));

    (void)ptl_cl.ReleaseEvent(ready);
    if (done)
        (void)ptl_cl.ReleaseEvent(done);
    TEAR_DOWN(release_all(&call));
}

LOOP_TEST(each_request_fails_on_the_mock, ALL_FAULTS)
{
    install_mock();
    const int struck = try_examples(FOR_FAULTS, &faults[_i], run_on_mock) +
                       try_examples(FOR_FAULTS_ON_MOCK, &faults[_i], run_on_mock);
    ck_assert_int_ge(struck, examples_tried);
}

/* Taylor attention's work space grows with the number of keys, and soon outgrows the tensors. */
static portile_status attend(const portile_tensor *x, int64_t keys)
{
    portile_tensor parts[2] = {x[0], x[1]};
    parts[0].shape[0] = parts[1].shape[0] = keys;
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    options.is_causal = true;
    return portile_taylor_attention(portile_buffer_device(x->buffer), parts, parts, parts,
                                    parts + 1, &options);
}

/* Drivers refuse a buffer when it is created, or when it is first used. */
LOOP_TEST(a_full_device_runs_what_fits, 2)
{
    enum { KEYS = 8192 };
    install_mock();
    op_call call = {.device = open_mock_quickly()};
    for (int i = 0; i < 2; i++) {
        call.tensors[i] = make_matrix(call.device, PORTILE_F16, KEYS, 64, NULL);
        call.owned[i] = call.tensors[i].buffer;
    }
    assert_ok(attend(call.tensors, KEYS / 2));
    const ptl_cl_device *state = call.device->state;
    const size_t room = (size_t)state->workspace.bytes * 3 / 2;
    *(_i ? &mock.largest_resident : &mock.largest_buffer) = room;
    if (_i == 0)
        assert_ok(attend(call.tensors, KEYS / 8 * 5));
    assert_fails(attend(call.tensors, KEYS), PORTILE_OUT_OF_MEMORY, "memory");
    assert_ok(attend(call.tensors, KEYS / 8 * 5));
    release_all(&call);
}

static portile_device *pocl;

static void run_on_pocl(void)
{
    op_call call;
    SET_UP(sweep_call_prepare(pocl, current.op, &call));
    STEP(op_run(&call));
    STEP(portile_device_wait(pocl));
    require(sweep_call_has_result(&call), "the result is wrong");
    TEAR_DOWN(sweep_call_free(&call));
}

/* On one device, whose kernels are compiled before any fault. */
TEST(results_are_right_after_a_fault_on_pocl)
{
    assert_ok(ptl_cl_load());
    watch_driver();
    SET_UP(portile_device_open(POCL, NULL, &pocl));
    int struck = 0;
    for (current = (op_cursor){0}; op_next_example(&current, AS_SAMPLE);) {
        for (const fault *kind = faults; kind < faults + ALL_FAULTS; kind++) {
            if (kind->status != PORTILE_DEVICE_LOST && kind->other_status != PORTILE_DEVICE_LOST)
                struck += try_each_position_keeping(current.op->name, kind, run_on_pocl);
        }
    }
    portile_device_release(pocl);
    ck_assert_int_ge(struck, 20 * op_count);
    ck_assert_int_eq(held_of_driver(), 0);
}
