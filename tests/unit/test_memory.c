/* Released buffers are reused within a bound, and a caller can't run far ahead of the device. */
#include "events.h"
#include "src/hooks.h"

#include <stdlib.h>
#include <sys/resource.h>

#define MIB (INT64_C(1) << 20)

enum { MOST_LAUNCHES = 4096 };

static struct {
    ptl_cl_functions driver;
    int waits, flushes;
    cl_event launches[MOST_LAUNCHES];
    int launched, finished, most_unfinished;
} watch;

static cl_int CL_API_CALL launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                 const size_t *offset, const size_t *items, const size_t *group,
                                 cl_uint wait_count, const cl_event *wait_list, cl_event *done)
{
    ck_assert(!done && watch.launched < MOST_LAUNCHES);
    while (watch.finished < watch.launched &&
           status_of(watch.launches[watch.finished]) == CL_COMPLETE)
        assert_cl(clReleaseEvent(watch.launches[watch.finished++]));
    if (watch.launched - watch.finished > watch.most_unfinished)
        watch.most_unfinished = watch.launched - watch.finished;
    return clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, wait_count, wait_list,
                                  &watch.launches[watch.launched++]);
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events)
{
    watch.waits++;
    return clWaitForEvents(count, events);
}

static cl_int CL_API_CALL flush(cl_command_queue queue)
{
    watch.flushes++;
    return clFlush(queue);
}

/* The counts start once the device is open. */
static portile_device *open_watched(const char *name)
{
    if (watch.driver.Flush)
        ptl_cl = watch.driver;
    portile_device *device = open_device(name);
    memset(&watch, 0, sizeof watch);
    watch.driver = ptl_cl;
    count_buffers();
    ptl_cl.EnqueueNDRangeKernel = launch;
    ptl_cl.WaitForEvents = wait_for_events;
    ptl_cl.Flush = flush;
    return device;
}

static portile_buffer *make_buffer(portile_device *device, int64_t bytes)
{
    portile_buffer *buffer = NULL;
    assert_ok(portile_buffer_create(device, bytes, &buffer));
    ck_assert_int_eq(portile_buffer_size(buffer), bytes);
    return buffer;
}

/* x = x + one, each time into a new tensor. */
static void count_up(portile_tensor *x, int steps)
{
    portile_device *device = portile_buffer_device(x->buffer);
    scoped_tensor one;
    assert_ok(portile_tensor_create(device, PORTILE_F32, 0, NULL, &(float){1}, &one));
    for (int step = 0; step < steps; step++) {
        portile_tensor next;
        assert_ok(portile_tensor_create(device, PORTILE_F32, x->rank, x->shape, NULL, &next));
        assert_ok(portile_add(device, x, &one, &next, NULL));
        portile_tensor_release(x);
        *x = next;
    }
}

TEST_ON_EACH_OPENCL_DEVICE(a_loop_that_drops_its_results_needs_two_buffers)
{
    portile_device *device = open_watched(name);
    portile_tensor x = make_floats(device, 3, (float[]){0, 1, 2});
    count_up(&x, 1000);
    assert_floats(&x, 3, (float[]){1000, 1001, 1002});
    ck_assert_int_le(driver_buffers.created, 3);
    portile_tensor_release(&x);
    portile_device_release(device);
    ck_assert_int_eq(driver_buffers.held_bytes, 0);
}

static long page_faults(void)
{
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_minflt;
}

/* The C library gives memory of this size back to the system, which would clear it again. */
TEST(a_new_result_on_cpu_touches_no_new_pages)
{
    enum { STEPS = 10, HUGE_PAGES = 20 };
    scoped_device device = open_device("cpu");
    scoped_tensor x = make_floats(device, HUGE_PAGES * MIB / 2, NULL);
    count_up(&x, 3);
    const long before = page_faults();
    count_up(&x, STEPS);
    ck_assert_int_lt(page_faults() - before, STEPS * HUGE_PAGES / 2);
}

TEST_ON_EACH_OPENCL_DEVICE(growing_results_are_reused_too)
{
    scoped_device device = open_watched(name);
    for (int64_t length = 1000; length < 2000; length++)
        portile_buffer_release(make_buffer(device, 64 * length));
    ck_assert_int_le(driver_buffers.created, 10);
    /* A far smaller request doesn't take up one of those, nor reach the rest of its own. */
    portile_buffer *small = make_buffer(device, 1000);
    portile_buffer_release(small);
    const int created = driver_buffers.created;
    small = make_buffer(device, 900);
    ck_assert_int_eq(driver_buffers.created, created);
    assert_fails(portile_buffer_write(small, 900, "", 1), PORTILE_INVALID, "900 bytes");
    portile_buffer_release(small);
}

TEST(the_pool_stays_within_its_bounds)
{
    static portile_buffer *buffers[1000];
    scoped_device device = open_watched(POCL);
    const int64_t share = info_of(device).memory_bytes / 16;
    const int64_t limit = share < 1024 * MIB ? share : 1024 * MIB;
    for (int i = 0; i < 5; i++)
        buffers[i] = make_buffer(device, limit / 3);
    for (int i = 0; i < 5; i++)
        portile_buffer_release(buffers[i]);
    ck_assert_int_eq(driver_buffers.held_bytes, limit / 3 * 3);
    portile_buffer_release(make_buffer(device, limit + 1));
    ck_assert_int_eq(driver_buffers.held_bytes, limit / 3 * 3);

    /* Buffers that nobody asks for go in the end. */
    for (int i = 0; i < 5000; i++)
        portile_buffer_release(make_buffer(device, 1));
    ck_assert_int_eq(driver_buffers.held_bytes, 1);
    for (int i = 0; i < COUNT(buffers); i++)
        buffers[i] = make_buffer(device, 1);
    for (int i = 0; i < COUNT(buffers); i++)
        portile_buffer_release(buffers[i]);
    ck_assert_int_eq(driver_buffers.held_bytes, 256);
}

TEST_ON_EACH_OPENCL_DEVICE(memory_that_the_caller_holds_is_never_reused)
{
    scoped_device device = open_device(name);
    portile_tensor x = make_floats(device, 1, (float[]){7});
    cl_mem memory = memory_of(x.buffer);
    assert_cl(clRetainMemObject(memory));
    for (int round = 0; round < 2; round++) {
        portile_tensor_release(&x);
        scoped_tensor other = make_floats(device, 1, (float[]){8});
        assert_ok(portile_cl_wrap_buffer(device, memory, &x.buffer));
        assert_floats(&x, 1, (float[]){7});
        ck_assert_ptr_ne(memory_of(other.buffer), memory);
    }
    portile_tensor_release(&x);
    assert_cl(clReleaseMemObject(memory));
}

/* One device's pool also gives way to another device. */
LOOP_TEST(a_shortage_empties_the_pool_and_is_a_status, 4)
{
    static const char *const names[] = {"cpu", POCL};
    scoped_device device = open_device(names[_i % 2]);
    scoped_device hoarder = open_device(names[_i / 2]);
    scoped_tensor x = make_floats(device, 1, (float[]){0});
    count_up(&x, 1);
    assert_floats(&x, 1, (float[]){1});
    ptl_limit_pool(hoarder, 512 * MIB);
    portile_buffer_release(make_buffer(hoarder, 512 * MIB));
    cap_memory(128 * MIB);

    portile_buffer *large = make_buffer(device, 300 * MIB);
    assert_ok(portile_buffer_write(large, 0, "", 1));
    portile_buffer *too_large = NULL;
    assert_fails(portile_buffer_create(device, 600 * MIB, &too_large), PORTILE_OUT_OF_MEMORY,
                 "memory");
    count_up(&x, 1);
    assert_floats(&x, 1, (float[]){2});
    portile_buffer_release(large);
}

static void add_often(portile_tensor *x, int times, const portile_cl_events *first_events)
{
    portile_elementwise_options options = PORTILE_ELEMENTWISE_OPTIONS_INIT;
    for (int i = 0; i < times; i++) {
        options.events = i == 0 ? first_events : NULL;
        assert_ok(portile_add(portile_buffer_device(x->buffer), x, x, x, &options));
    }
}

static portile_tensor make_zeros(portile_device *device, int64_t count)
{
    float *zeros = calloc((size_t)count, sizeof *zeros);
    ck_assert_ptr_nonnull(zeros);
    const portile_tensor made = make_floats(device, count, zeros);
    free(zeros);
    return made;
}

/* Small calls are held back by their number, and larger ones by their time. */
LOOP_TEST(a_caller_is_held_back_on_portiles_own_queue, 2)
{
    scoped_device device = open_watched(POCL);
    scoped_tensor x = make_zeros(device, _i ? 8 * MIB : MIB / 8);
    add_often(&x, _i ? 100 : 2000, NULL);
    ck_assert_int_le(watch.most_unfinished, _i ? 50 : 512);
}

/* The driver keeps each until its work is done, which no count of launches would bound. */
TEST(results_too_large_for_the_pool_hold_the_caller_back)
{
    scoped_device device = open_watched(POCL);
    ptl_limit_pool(device, 0);
    scoped_tensor x = make_zeros(device, 1);
    for (int i = 0; i < 20; i++) {
        scoped_tensor view = x;
        view.buffer = make_buffer(device, 64 * MIB);
        assert_ok(portile_copy(device, &x, &view, NULL));
    }
    ck_assert_int_le(watch.most_unfinished, 1);
}

/* Any wait before the gate opens would never end. */
TEST_ON_EACH_OPENCL_DEVICE(a_wait_list_suspends_the_holding_back)
{
    scoped_device device = open_watched(name);
    scoped_tensor x = make_zeros(device, 1);
    cl_event gate = make_gate(x.buffer);
    add_often(&x, 1000, &(portile_cl_events){sizeof(portile_cl_events), 1, &gate, NULL});
    assert_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_ok(portile_device_wait(device));
    ck_assert_int_eq(watch.waits, 0);

    add_often(&x, 1000, &(portile_cl_events){sizeof(portile_cl_events), 1, &gate, NULL});
    ck_assert_int_gt(watch.waits, 0);
    assert_cl(clReleaseEvent(gate));
}

/* Portile's own queue once the caller has it, and then the same queue wrapped. */
LOOP_TEST(a_queue_that_the_caller_has_never_blocks, 2)
{
    scoped_device own = open_watched(POCL);
    cl_command_queue queue = NULL;
    assert_ok(portile_cl_get_queue(own, &queue));
    scoped_device device = portile_device_retain(_i ? NULL : own);
    if (!device)
        assert_ok(portile_cl_wrap_queue(queue, NULL, &device));
    scoped_tensor x = make_zeros(device, 1);
    cl_event gate = make_gate(x.buffer);
    assert_cl(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    for (int i = 0; i < 1000; i++) {
        scoped_tensor next = x;
        next.buffer = make_buffer(device, sizeof(float));
        assert_ok(portile_copy(device, &x, &next, NULL));
    }
    ck_assert_int_eq(watch.waits + watch.flushes, 0);
    ck_assert_int_eq(driver_buffers.created, 2);
    assert_cl(clSetUserEventStatus(gate, CL_COMPLETE));
    assert_ok(portile_device_wait(device));
    assert_cl(clReleaseEvent(gate));
}
