/* The caller's own OpenCL queue, buffers and events, and what differs between drivers. */
#include "events.h"
#include "src/hooks.h"

/* What an OpenCL program has before it meets Portile, and a device wrapped around its queue. */
typedef struct caller {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
    portile_device *device;
} caller;

static cl_command_queue make_queue(const caller *own, cl_command_queue_properties properties)
{
    cl_int error = 0;
    cl_command_queue queue = clCreateCommandQueue(own->context, own->id, properties, &error);
    assert_cl(error);
    return queue;
}

static caller make_caller(const char *name)
{
    caller own = {0};
    portile_device *opened = open_device(name);
    cl_command_queue queue = NULL;
    assert_ok(portile_cl_get_queue(opened, &queue));
    assert_cl(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &own.id, NULL));
    portile_device_release(opened);

    cl_int error = 0;
    own.context = clCreateContext(NULL, 1, &own.id, NULL, NULL, &error);
    assert_cl(error);
    own.queue = make_queue(&own, 0);
    assert_ok(portile_cl_wrap_queue(own.queue, NULL, &own.device));
    return own;
}

static void free_caller(const caller *own)
{
    portile_device_release(own->device);
    assert_cl(clReleaseCommandQueue(own->queue));
    assert_cl(clReleaseContext(own->context));
}

#define scoped_caller SCOPED(free_caller) const caller

static cl_mem make_memory(const caller *own, cl_mem_flags flags, size_t bytes, float *data)
{
    cl_int error = 0;
    cl_mem memory = clCreateBuffer(own->context, flags | (data ? CL_MEM_COPY_HOST_PTR : 0), bytes,
                                   data, &error);
    assert_cl(error);
    return memory;
}

/* A 2x2 view that takes over the caller's reference to `memory`. */
static portile_tensor adopt(const caller *own, cl_mem memory, int64_t offset)
{
    portile_buffer *buffer = NULL;
    portile_tensor view;
    assert_ok(portile_cl_wrap_buffer(own->device, memory, &buffer));
    assert_cl(clReleaseMemObject(memory));
    assert_ok(portile_tensor_view(buffer, PORTILE_F32, offset, 2, (int64_t[]){2, 2}, NULL, &view));
    return view;
}

TEST_ON_EACH_OPENCL_DEVICE(results_land_in_the_callers_memory)
{
    const caller own = make_caller(name);
    cl_command_queue queue = NULL;
    assert_ok(portile_cl_get_queue(own.device, &queue));
    ck_assert_ptr_eq(queue, own.queue);
    cl_mem output = make_memory(&own, CL_MEM_READ_WRITE, 16, NULL);
    scoped_tensor a = adopt(&own, make_memory(&own, CL_MEM_READ_WRITE, 16, NULL), 0);
    scoped_tensor c = adopt(&own, output, 0);
    ck_assert_ptr_eq(memory_of(c.buffer), output);
    ck_assert_int_eq(portile_buffer_size(c.buffer), 16);

    /* The queue alone orders these three. */
    const float input[4] = {1, 2, 3, 4};
    float result[4];
    assert_cl(
        clEnqueueWriteBuffer(queue, memory_of(a.buffer), CL_FALSE, 0, 16, input, 0, NULL, NULL));
    assert_ok(portile_matmul(own.device, &a, &a, &c, NULL));
    assert_cl(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, 16, result, 0, NULL, NULL));
    ck_assert(result[0] == 7 && result[1] == 10 && result[2] == 15 && result[3] == 22);

    /* Portile has retained all that it needs. */
    free_caller(&own);
    assert_ok(portile_add(portile_buffer_device(c.buffer), &a, &c, &c, NULL));
    assert_floats(&c, 4, (float[]){8, 12, 18, 26});
}

/* Opens the gate, waits for `done`, and releases both. */
static void finish(cl_event gate, cl_event done)
{
    assert_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_cl(clWaitForEvents(1, &done));
    assert_cl(clReleaseEvent(done));
    assert_cl(clReleaseEvent(gate));
}

TEST_ON_EACH_OPENCL_DEVICE(a_device_is_released_while_an_event_holds_up_its_own_queue)
{
    portile_device *device = open_device(name);
    portile_tensor x;
    assert_ok(portile_tensor_create(device, PORTILE_F32, 0, NULL, (float[]){1}, &x));
    cl_event gate = make_gate(x.buffer);
    cl_event done = NULL;
    const portile_cl_events events = {sizeof events, 1, &gate, &done};
    portile_elementwise_options options = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    options.events = &events;
    assert_ok(portile_add(device, &x, &x, &x, &options));
    portile_buffer_release(x.buffer);
    portile_device_release(device);

    finish(gate, done);
}

/* The first input gets its values on a second queue, from a write that a closed gate holds back. A
 * call that blocked would never return, and one that didn't wait for the write would read NaN. */
static void assert_call_waits(const caller *own, op_call *call)
{
    static float values[CALL_BUFFER_ELEMENTS];
    static float poison[CALL_BUFFER_ELEMENTS];
    memset(poison, 0xff, sizeof poison);
    assert_ok(portile_buffer_read(call->owned[0], 0, values, sizeof values));
    assert_ok(portile_buffer_write(call->owned[0], 0, poison, sizeof poison));
    cl_command_queue side = make_queue(own, 0);
    cl_event gate = make_gate(call->owned[0]);
    cl_event written = NULL;
    cl_event done = NULL;
    assert_cl(clEnqueueWriteBuffer(side, memory_of(call->owned[0]), CL_FALSE, 0, sizeof values,
                                   values, 1, &gate, &written));
    assert_cl(clFlush(side));

    const cl_event wait_list[] = {gate, written};
    const portile_cl_events events = {sizeof events, 2, wait_list, &done};
    call->options.common.events = &events;
    assert_ok(op_run(call));
    call->options.common.events = NULL;
    ck_assert_ptr_nonnull(done);
    assert_cl(clFlush(own->queue));
    ck_assert_int_gt(status_of(done), CL_RUNNING);

    finish(gate, done);
    assert_cl(clFinish(side));
    assert_cl(clReleaseEvent(written));
    assert_cl(clReleaseCommandQueue(side));
}

TEST_ON_EACH_OPENCL_DEVICE(operations_wait_for_events_and_never_block)
{
    static const ptl_forced schedules[] = {{.splits = 0}, {.splits = 2, .tiles_per_launch = 1}};
    scoped_caller own = make_caller(name);
    for (int i = 0; i < COUNT(schedules); i++) {
        ptl_force(own.device, &schedules[i]);
        for (int op = 0; op < op_count; op++) {
            scoped_call call = make_sample(own.device, op_list[op]);
            assert_call_waits(&own, &call);
            ck_assert_msg(sweep_call_has_result(&call), "%s", call.op->name);
        }
    }
}

/* Counts the library's launches, and holds one of them back behind a gate. */
static struct {
    ptl_cl_functions driver;
    int launches, held_launch;
    cl_event gate, reached;
} watch;

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                 const size_t *offset, const size_t *items, const size_t *group,
                                 cl_uint wait_count, const cl_event *wait_list, cl_event *done)
{
    if (++watch.launches == watch.held_launch) {
        assert_cl(clEnqueueMarkerWithWaitList(queue, 0, NULL, &watch.reached));
        assert_cl(clFlush(queue));
        assert_cl(clEnqueueBarrierWithWaitList(queue, 1, &watch.gate, NULL));
    }
    return watch.driver.EnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, wait_count,
                                             wait_list, done);
}

/* Returns the number of launches. */
static int assert_done_follows_the_last_launch(op_call *call)
{
    assert_ok(op_run(call)); /* the first call may also test or set up a kernel */
    watch.launches = watch.held_launch = 0;
    assert_ok(op_run(call));
    watch.held_launch = 2 * watch.launches;
    watch.gate = make_gate(call->owned[0]);
    cl_event done = NULL;
    const portile_cl_events events = {sizeof events, 0, NULL, &done};
    call->options.common.events = &events;
    assert_ok(op_run(call));
    call->options.common.events = NULL;
    ck_assert_int_eq(watch.launches, watch.held_launch);

    assert_cl(clWaitForEvents(1, &watch.reached));
    ck_assert_msg(status_of(done) > CL_RUNNING, "%s", call->op->name);
    finish(watch.gate, done);
    assert_cl(clReleaseEvent(watch.reached));
    return watch.launches / 2;
}

TEST_ON_EACH_OPENCL_DEVICE(the_completion_event_covers_every_launch)
{
    scoped_caller own = make_caller(name);
    watch.driver = ptl_cl;
    ptl_cl.EnqueueNDRangeKernel = launch;
    for (int op = 0; op < op_count; op++) {
        scoped_call call = make_sample(own.device, op_list[op]);
        const int launches = assert_done_follows_the_last_launch(&call);
        ck_assert_int_ge(launches, 1);
        ck_assert_int_ge(launches, call.op->examples->least_launches);
        ck_assert(sweep_call_has_result(&call));
    }
    ptl_cl = watch.driver;
}

TEST_ON_EACH_OPENCL_DEVICE(an_empty_operation_still_has_events)
{
    scoped_caller own = make_caller(name);
    for (int op = 0; op < op_count; op++) {
        scoped_call call = make_sample(own.device, op_list[op]);
        /* Some inputs, such as a norm's weight, don't start with the result's batch axis. */
        const int64_t batch = call.tensors[op_first_output(call.op)].shape[0];
        for (int tensor = 0; tensor < OP_MAX_TENSORS; tensor++)
            if (op_tensor(&call, tensor) && call.tensors[tensor].shape[0] == batch &&
                strcmp(call.op->tensors[tensor].name, "sinks") != 0)
                call.tensors[tensor].shape[0] = 0;
        assert_call_waits(&own, &call);
        ck_assert(sweep_call_wrote_nothing(&call));
    }
}

TEST_ON_EACH_OPENCL_DEVICE(bad_events_are_refused)
{
    scoped_caller own = make_caller(name);
    scoped_caller stranger = make_caller(name);
    cl_event foreign = clCreateUserEvent(stranger.context, NULL);
    assert_cl(clSetUserEventStatus(foreign, CL_COMPLETE));
    scoped_call call = make_sample(own.device, &op_matmul);
    cl_event done = NULL;
    portile_cl_events events = {0, 0, NULL, &done};
    call.options.matmul.events = &events;
    assert_fails(op_run(&call), PORTILE_INVALID, "size 0");
    events = (portile_cl_events){sizeof events, 1, NULL, &done};
    assert_fails(op_run(&call), PORTILE_INVALID, "wait_list");
    events.wait_list = &foreign;
    assert_fails(op_run(&call), PORTILE_INVALID, "context");
    ck_assert_ptr_null(done);
    ck_assert(sweep_call_wrote_nothing(&call));
    assert_cl(clReleaseEvent(foreign));
}

TEST_ON_EACH_OPENCL_DEVICE(an_out_of_order_queue_is_refused)
{
    scoped_caller own = make_caller(name);
    cl_command_queue_properties offered = 0;
    assert_cl(clGetDeviceInfo(own.id, CL_DEVICE_QUEUE_PROPERTIES, sizeof offered, &offered, NULL));
    portile_device *device = NULL;
    if (offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
        cl_command_queue queue = make_queue(&own, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        assert_fails(portile_cl_wrap_queue(queue, NULL, &device), PORTILE_INVALID, "order");
        assert_cl(clReleaseCommandQueue(queue));
    }
    assert_fails(portile_cl_wrap_queue(NULL, NULL, &device), PORTILE_INVALID, "queue");
    ck_assert_ptr_null(device);
}

/* llvmpipe would return the sum so far. */
TEST_ON_EACH_OPENCL_DEVICE(a_long_sum_is_whole_or_refused)
{
    scoped_device device = open_device(name);
    const bool is_llvmpipe = strstr(info_of(device).description, "llvmpipe") != NULL;
    ptl_force(device, &(ptl_forced){.splits = 1});
    scoped_tensor ones = make_floats(device, 1, (float[]){1});
    scoped_tensor sum = make_floats(device, 1, (float[]){0});
    ones.strides[0] = 0;
    sum.rank = 0;
    for (ones.shape[0] = 102400; ones.shape[0] <= 409600; ones.shape[0] *= 4) {
        if (is_llvmpipe && ones.shape[0] > 102400) {
            assert_fails(portile_matmul(device, &ones, &ones, &sum, NULL), PORTILE_UNSUPPORTED,
                         "102400 terms");
        } else {
            assert_ok(portile_matmul(device, &ones, &ones, &sum, NULL));
            assert_floats(&sum, 1, (float[]){(float)ones.shape[0]});
        }
    }
}

/* On llvmpipe, a loop that isn't unrolled in one tile's step would cut that tile's sums short. */
TEST_ON_EACH_OPENCL_DEVICE(each_tile_finishes_the_longest_sum_that_llvmpipe_admits)
{
    enum { SIDE = 8, TERMS = 102400 };
    scoped_device device = open_device(name);
    scoped_tensor one = make_floats(device, 1, (float[]){1});
    float expected[SIDE * SIDE] = {0};
    scoped_tensor sums = make_floats(device, SIDE * SIDE, expected);
    for (int i = 0; i < SIDE * SIDE; i++)
        expected[i] = TERMS;
    portile_tensor a = one, b = one, c = sums;
    a.rank = b.rank = c.rank = 2;
    a.shape[0] = b.shape[1] = c.shape[0] = c.shape[1] = c.strides[0] = SIDE;
    a.shape[1] = b.shape[0] = TERMS;
    a.strides[0] = a.strides[1] = b.strides[0] = b.strides[1] = 0;
    c.strides[1] = 1;

    ptl_tile tiles[PTL_MAX_TILES];
    const int count = ptl_list_tiles(device, tiles);
    ck_assert_int_gt(count, 0);
    for (int i = 0; i < count; i++) {
        ptl_force(device, &(ptl_forced){.tile = tiles[i], .splits = 1});
        assert_ok(portile_matmul(device, &a, &b, &c, NULL));
        assert_floats(&sums, SIDE * SIDE, expected);
    }
}

TEST_ON_EACH_OPENCL_DEVICE(foreign_memory_is_refused)
{
    scoped_caller own = make_caller(name);
    scoped_caller stranger = make_caller(name);
    cl_mem memory = make_memory(&stranger, CL_MEM_READ_WRITE, 16, NULL);
    portile_buffer *buffer = NULL;
    assert_fails(portile_cl_wrap_buffer(own.device, memory, &buffer), PORTILE_INVALID, "context");
    assert_fails(portile_cl_wrap_buffer(own.device, NULL, &buffer), PORTILE_INVALID, "memory");

    scoped_device cpu = open_device("cpu");
    cl_command_queue queue = NULL;
    assert_fails(portile_cl_wrap_buffer(cpu, memory, &buffer), PORTILE_INVALID, "cpu");
    assert_fails(portile_cl_get_queue(cpu, &queue), PORTILE_INVALID, "cpu");
    assert_cl(clReleaseMemObject(memory));
}

TEST_ON_EACH_OPENCL_DEVICE(memory_flags_are_honoured)
{
    scoped_caller own = make_caller(name);
    float values[4] = {1, 2, 3, 4};
    scoped_tensor in = adopt(&own, make_memory(&own, CL_MEM_READ_ONLY, 16, values), 0);
    scoped_tensor out = adopt(&own, make_memory(&own, CL_MEM_WRITE_ONLY, 16, NULL), 0);
    scoped_tensor both = adopt(&own, make_memory(&own, CL_MEM_READ_WRITE, 16, values), 0);
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    assert_ok(portile_matmul(own.device, &in, &in, &out, &options));
    options.beta = 1;
    assert_fails(portile_matmul(own.device, &in, &in, &out, &options), PORTILE_INVALID,
                 "write-only");
    assert_fails(portile_copy(own.device, &out, &both, NULL), PORTILE_INVALID, "write-only");
    assert_fails(portile_add(own.device, &both, &both, &in, NULL), PORTILE_INVALID, "read-only");
    assert_fails(portile_matmul(own.device, &both, &both, &in, NULL), PORTILE_INVALID, "read-only");
    assert_floats(&in, 4, values);
    assert_floats(&out, 4, (float[]){7, 10, 15, 22});
}

static cl_mem make_sub_buffer(cl_mem parent, size_t origin, size_t bytes)
{
    cl_int error = 0;
    cl_mem memory = clCreateSubBuffer(parent, CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION,
                                      &(cl_buffer_region){origin, bytes}, &error);
    assert_cl(error);
    return memory;
}

TEST_ON_EACH_OPENCL_DEVICE(overlap_is_seen_through_sub_buffers)
{
    enum { PAGE = 4096, PAGE_FLOATS = PAGE / 4 }; /* above any driver's sub-buffer alignment */
    scoped_caller own = make_caller(name);
    cl_mem parent = make_memory(&own, CL_MEM_READ_WRITE, 3 * PAGE, NULL);
    scoped_tensor whole = adopt(&own, parent, PAGE_FLOATS + 3);
    scoped_tensor low = adopt(&own, make_sub_buffer(parent, 0, 2 * PAGE), PAGE_FLOATS + 1);
    scoped_tensor middle = adopt(&own, make_sub_buffer(parent, PAGE, PAGE), 0);
    scoped_tensor high = adopt(&own, make_sub_buffer(parent, 2 * PAGE, PAGE), 0);
    assert_ok(portile_tensor_write(&middle, (float[]){1, 2, 3, 4}, 16));
    assert_fails(portile_copy(own.device, &whole, &middle, NULL), PORTILE_INVALID, "overlaps");
    assert_fails(portile_copy(own.device, &middle, &whole, NULL), PORTILE_INVALID, "overlaps");
    assert_fails(portile_copy(own.device, &middle, &low, NULL), PORTILE_INVALID, "overlaps");
    assert_ok(portile_matmul(own.device, &middle, &middle, &high, NULL));
    assert_floats(&high, 4, (float[]){7, 10, 15, 22});
}
