/* Handles can be released in any order, with work still queued. */
#include "tests/support.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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

/* The others are the call's buffers. */
enum { DEVICE = CALL_TENSORS, LAYOUT, HANDLES };

static void release(sweep_call *call, int handle)
{
    if (handle == DEVICE)
        portile_device_release(call->device);
    else if (handle == LAYOUT)
        portile_layout_release(call->layout);
    else
        portile_buffer_release(call->owned[handle]);
}

static void queue_calls(portile_device *device, sweep_function function, sweep_call *call)
{
    assert_ok(sweep_call_prepare(device, function, call));
    for (int i = 0; i < 5; i++)
        assert_ok(sweep_call_make(call));
}

static bool is_output(int handle)
{
    return handle == 2 || handle == 4;
}

/* HANDLES is prime, so each step visits them all, and each handle follows each other in turn. */
static int handle_at(int first, int step, int place)
{
    return (first + place * step) % HANDLES;
}

TEST_ON_EACH_DEVICE(the_outputs_outlive_everything_else)
{
    portile_device *device = open_device(name);
    for (int function = 0; function < CALL_COUNT; function++) {
        for (int step = 1; step < HANDLES; step++) {
            /* The last call's outputs are all that keeps the device. */
            const bool is_last = function == CALL_COUNT - 1 && step == HANDLES - 1;
            sweep_call call;
            queue_calls(is_last ? device : portile_device_retain(device), function, &call);
            for (int place = 0; place < HANDLES; place++) {
                if (!is_output(handle_at(function, step, place)))
                    release(&call, handle_at(function, step, place));
            }
            ck_assert_msg(sweep_call_has_result(&call), "%s", sweep_function_name(function));
            release(&call, 2);
            release(&call, 4);
        }
    }
}

TEST_ON_EACH_DEVICE(any_handle_can_go_last_with_work_queued)
{
    for (int first = 0; first < HANDLES; first++) {
        sweep_call call;
        queue_calls(open_device(name), CALL_BLOCKSPARSE_BACKWARD, &call);
        for (int place = 0; place < HANDLES; place++)
            release(&call, handle_at(first, first < DEVICE ? 1 : HANDLES - 1, place));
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

typedef struct holdings {
    int64_t heap_bytes, mapped_bytes;
    int threads, files;
} holdings;

static int count_entries(const char *path)
{
    DIR *listing = opendir(path);
    ck_assert_ptr_nonnull(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static holdings measure_process(void)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(pages, sizeof pages, file) && fclose(file) == 0);
    const struct mallinfo2 heap = mallinfo2();
    return (holdings){(int64_t)(heap.uordblks + heap.hblkhd),
                      strtoll(pages, NULL, 10) * sysconf(_SC_PAGESIZE),
                      count_entries("/proc/self/task"), count_entries("/proc/self/fd")};
}

static void run_cycles(int cycles)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 3;
    for (int cycle = 0; cycle < cycles; cycle++) {
        portile_device *device = NULL;
        assert_ok(portile_device_open("cpu", &options, &device));
        assert_function_works(device, cycle % CALL_COUNT);
        /* Large enough to start the threads. */
        portile_tensor x;
        assert_ok(portile_tensor_create(device, PORTILE_F32, 1, (int64_t[]){1 << 18}, NULL, &x));
        const portile_tensor one = make_floats(device, 1, (float[]){1});
        assert_ok(portile_copy(device, &one, &x, NULL));
        portile_device_release(device);
        portile_buffer_release(x.buffer);
        portile_buffer_release(one.buffer);
    }
}

/* For OpenCL, tests/faults/ counts what each cycle gives back, which leaves out the driver's own.
 */
START_TEST(a_thousand_cycles_hold_memory_flat)
{
    enum { CYCLES = 1000, LEAST_BLOCK_BYTES = 32 };
    run_cycles(4 * CALL_COUNT);
    const holdings before = measure_process();
    run_cycles(CYCLES);
    const holdings after = measure_process();
    /* A cycle that lost even one block would be above this. */
    ck_assert_int_lt(after.heap_bytes - before.heap_bytes, CYCLES * LEAST_BLOCK_BYTES / 4);
    ck_assert_int_lt(after.mapped_bytes - before.mapped_bytes, CYCLES * sysconf(_SC_PAGESIZE));
    /* A thread may still be listed just after it has been joined. */
    ck_assert_int_le(after.threads, before.threads + 2);
    ck_assert_int_eq(after.files, before.files);
}
END_TEST

Suite *make_suite(void)
{
    Suite *suite = suite_create("lifetimes");
    TCase *tests = add_case(suite, "lifetimes");
    tcase_add_test(tests, null_handles_are_accepted);
    tcase_add_test(tests, the_outputs_outlive_everything_else);
    tcase_add_test(tests, any_handle_can_go_last_with_work_queued);
    tcase_add_test(tests, a_retained_handle_survives_a_release);
    tcase_add_test(add_case(suite, "cycles"), a_thousand_cycles_hold_memory_flat);
    return suite;
}
