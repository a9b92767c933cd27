/* Handles can be released in any order, with work still queued. */
#include "tests/support.h"

#include <malloc.h>
#include <unistd.h>

TEST(null_handles_are_accepted)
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

/* The handles of a call. Its buffers follow, and then some that stand for nothing. */
enum { DEVICE, LAYOUT, FIRST_BUFFER };

/* A prime, so that each step visits them all, and each handle follows each other in turn. */
static int count_handles(const op_record *op)
{
    static const int primes[] = {7, 11, 13, 17, 19};
    int i = 0;
    while (primes[i] < FIRST_BUFFER + op_tensor_count(op))
        i++;
    return primes[i];
}

static void release(op_call *call, int handle)
{
    if (handle == DEVICE)
        portile_device_release(call->device);
    else if (handle == LAYOUT)
        portile_layout_release(call->layout);
    else if (handle - FIRST_BUFFER < OP_MAX_TENSORS)
        portile_buffer_release(call->owned[handle - FIRST_BUFFER]);
}

static op_call queue_calls(portile_device *device, const op_record *op)
{
    const op_call call = make_sample(device, op);
    for (int i = 0; i < 5; i++)
        assert_ok(op_run(&call));
    return call;
}

/* Releases either the outputs or all the rest. */
static void release_in_steps(op_call *call, int first, int step, bool outputs)
{
    const int handles = count_handles(call->op);
    for (int place = 0; place < handles; place++) {
        const int handle = (first + place * step) % handles;
        const int tensor = handle - FIRST_BUFFER;
        if (outputs ==
            (tensor >= 0 && tensor < OP_MAX_TENSORS && call->op->tensors[tensor].role == OP_OUTPUT))
            release(call, handle);
    }
}

TEST_ON_EACH_DEVICE(the_outputs_outlive_everything_else)
{
    portile_device *device = open_device(name);
    for (int op = 0; op < op_count; op++) {
        const int handles = count_handles(op_list[op]);
        for (int step = 1; step < handles; step++) {
            /* The last call's outputs are all that keeps the device. */
            const bool is_last = op == op_count - 1 && step == handles - 1;
            op_call call =
                queue_calls(is_last ? device : portile_device_retain(device), op_list[op]);
            release_in_steps(&call, op, step, false);
            ck_assert_msg(sweep_call_has_result(&call), "%s", call.op->name);
            release_in_steps(&call, op, step, true);
        }
    }
}

TEST_ON_EACH_DEVICE(any_handle_can_go_last_with_work_queued)
{
    const int handles = count_handles(&op_blocksparse_matmul_backward);
    for (int first = 0; first < handles; first++) {
        op_call call = queue_calls(open_device(name), &op_blocksparse_matmul_backward);
        for (int place = 0; place < handles; place++)
            release(&call, (first + place) % handles);
    }
    portile_device *device = open_device(name);
    assert_sample_works(device, &op_blocksparse_matmul);
    portile_device_release(device);
}

TEST_ON_EACH_DEVICE(a_retained_handle_survives_a_release)
{
    portile_device *device = open_device(name);
    op_call call = make_sample(device, &op_blocksparse_matmul);
    ck_assert_ptr_eq(portile_layout_retain(call.layout), call.layout);
    for (int i = 0; i < 3; i++)
        ck_assert_ptr_eq(portile_buffer_retain(call.owned[i]), call.owned[i]);
    sweep_call_free(&call);
    /* From here on, only the buffers and the layout keep the device. */
    portile_device_release(device);
    assert_ok(op_run(&call));
    assert_ok(portile_device_wait(portile_buffer_device(call.owned[2])));
    ck_assert(sweep_call_has_result(&call));
    sweep_call_free(&call);
}

typedef struct holdings {
    int64_t heap_bytes, mapped_bytes;
    int threads, files;
} holdings;

static holdings measure_process(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (holdings){(int64_t)(heap.uordblks + heap.hblkhd), mapped_bytes(),
                      count_entries("/proc/self/task"), count_entries("/proc/self/fd")};
}

static void run_cycles(int cycles)
{
    for (int cycle = 0; cycle < cycles; cycle++) {
        portile_device *device = open_device_with("cpu", (portile_device_options){.threads = 3});
        assert_sample_works(device, op_list[cycle % op_count]);
        /* Large enough to start the threads. */
        const portile_tensor x = make_floats(device, 1 << 18, NULL);
        const portile_tensor one = make_floats(device, 1, (float[]){1});
        assert_ok(portile_copy(device, &one, &x, NULL));
        portile_device_release(device);
        portile_buffer_release(x.buffer);
        portile_buffer_release(one.buffer);
    }
}

/* For OpenCL, tests/faults/ counts what each cycle gives back, which leaves out the driver's own.
 */
TEST_IN_CASE("cycles", a_thousand_cycles_hold_memory_flat, 1)
{
    enum { CYCLES = 1000, LEAST_BLOCK_BYTES = 32 };
    run_cycles(4 * op_count);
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
