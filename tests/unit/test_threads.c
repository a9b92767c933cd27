/* Threads and forked children. Neither may use Check's assertions, so they return a verdict. */
#include "tests/support.h"
#include "tests/sweep/tensor.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8 };

/* With two heads, a gradient whose heads share an input adds tables to the layout as it runs. */
enum { HEADS = 2, BLOCK = 16, BLOCKS = 3 };

typedef struct worker {
    const char *name;       /* of a device to open, if none is shared */
    portile_device *device; /* the worker releases these two */
    portile_layout *layout;
    int index;
    int failures;
} worker;

static pthread_barrier_t start;

static void count_failure(void *user, const sweep_event *event)
{
    if (event->outcome != SWEEP_PASSED) {
        fprintf(stderr, "%s\n", event->detail);
        ++*(int *)user;
    }
}

/* Cases large enough to use the thread pool and the work space, with data that differs for each
 * `seed`, so that calls which trample each other show. */
static int count_wrong_results(portile_device *device, int seed)
{
    int failures = 0;
    const sweep_request request = {.report = count_failure, .user = &failures};
    sweep_context context = {
        .request = &request, .device = device, .info = PORTILE_DEVICE_INFO_INIT};
    if (portile_device_get_info(device, &context.info) != PORTILE_OK)
        return 1;
    const char *best_unit = strrchr(context.info.units, ' ');
    snprintf(context.unit, sizeof context.unit, "%.31s",
             best_unit ? best_unit + 1 : context.info.units);
    for (int i = 0; op_group_at(i); i++)
        if (op_group_at(i)->contend)
            op_group_at(i)->contend(&context, seed);
    return failures;
}

static portile_layout *make_full_layout(portile_device *device)
{
    uint8_t mask[HEADS * BLOCKS];
    memset(mask, 1, sizeof mask);
    portile_layout *layout = NULL;
    (void)portile_layout_create(device, mask, HEADS, BLOCKS, 1, BLOCK, &layout);
    return layout;
}

/* The gradient of a dds product of ones, whose heads share a. */
static bool layout_works(portile_device *device, const portile_layout *layout)
{
    enum { ROW = BLOCKS * BLOCK };
    portile_tensor one = {0};
    portile_tensor d_a = {0};
    float sums[ROW] = {0};
    if (portile_tensor_create(device, F32, 0, NULL, &(float){1}, &one) == PORTILE_OK &&
        portile_tensor_create(device, F32, 4, (int64_t[]){1, 1, 1, ROW}, NULL, &d_a) ==
            PORTILE_OK) {
        const portile_tensor a = {F32, 4, 0, {1, 1, 1, ROW}, {0}, one.buffer};
        const portile_tensor b = {F32, 4, 0, {1, HEADS * BLOCKS, BLOCK, BLOCK}, {0}, one.buffer};
        const portile_tensor d_c = {F32, 4, 0, {1, HEADS, 1, BLOCK}, {0}, one.buffer};
        if (portile_blocksparse_matmul_backward(device, layout, PORTILE_DDS, &a, &b, &d_c, &d_a,
                                                NULL, NULL) == PORTILE_OK)
            (void)portile_tensor_read(&d_a, sums, sizeof sums);
    }
    portile_buffer_release(one.buffer);
    portile_buffer_release(d_a.buffer);
    return sums[0] == HEADS * BLOCK && sums[ROW - 1] == HEADS * BLOCK;
}

/* More threads than a small machine would give it, so that the pool is always in use. */
static portile_device *open_with_threads(const char *name)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 3;
    portile_device *device = NULL;
    if (portile_device_open(name, &options, &device) != PORTILE_OK)
        fprintf(stderr, "%s\n", portile_last_error());
    return device;
}

static void count_notice(void *count, portile_log_level level, const char *message)
{
    (void)level;
    (void)message;
    ++*(int *)count; /* the callback is promised one call at a time */
}

static void *work(void *argument)
{
    static int notices;
    worker *self = argument;
    pthread_barrier_wait(&start);
    portile_set_log(count_notice, &notices);
    if (self->name) {
        self->device = open_with_threads(self->name);
        self->layout = make_full_layout(self->device);
    }
    self->failures += !layout_works(self->device, self->layout);
    portile_layout_release(self->layout);
    /* A device of its own would have to compile every kernel again. */
    const bool is_brief = self->name && strcmp(self->name, "cpu") != 0;
    for (int i = 0; i < op_count && !is_brief; i++)
        self->failures +=
            !sweep_sample_works(self->device, op_list[(i + self->index / 2) % op_count]);
    self->failures += is_brief ? 0 : count_wrong_results(self->device, self->index);
    self->failures += portile_device_wait(self->device) != PORTILE_OK;
    portile_device_release(self->device);
    return NULL;
}

static void assert_workers_succeed(worker workers[THREADS])
{
    pthread_t threads[THREADS];
    ck_assert_int_eq(pthread_barrier_init(&start, NULL, THREADS), 0);
    for (int i = 0; i < THREADS; i++) {
        workers[i].index = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
        ck_assert_int_eq(workers[i].failures, 0);
    }
    pthread_barrier_destroy(&start);
}

/* Whichever thread ends last frees both. */
TEST_ON_EACH_DEVICE(threads_share_a_device_and_a_layout)
{
    portile_device *device = open_with_threads(name);
    portile_layout *layout = make_full_layout(device);
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker){.device = portile_device_retain(device),
                              .layout = portile_layout_retain(layout)};
    portile_layout_release(layout);
    portile_device_release(device);
    assert_workers_succeed(workers);
}

/* These are the process's first calls, so the threads also race to load OpenCL and list devices. */
TEST(threads_open_their_own_devices)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker){.name = i % 2 ? "opencl:0" : "cpu"};
    assert_workers_succeed(workers);
}

static void *fail_differently(void *verdict)
{
    const bool started_clear = !*portile_last_error() && !*portile_last_kernel();
    *(bool *)verdict = started_clear && portile_device_count(NULL) == PORTILE_INVALID &&
                       strstr(portile_last_error(), "portile_device_count");
    return NULL;
}

TEST(each_thread_has_its_own_last_error)
{
    portile_device *device = open_device("cpu");
    assert_sample_works(device, &op_matmul);
    ck_assert_int_eq(portile_device_wait(NULL), PORTILE_INVALID);
    pthread_t thread;
    bool verdict = false;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_differently, &verdict), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert(verdict);
    assert_says(portile_last_error(), "portile_device_wait");
    portile_device_release(device);
}

static void assert_in_child(bool (*check)(op_call *call), op_call *call)
{
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0)
        _exit(check(call) ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

static bool a_new_cpu_works(void)
{
    portile_device *device = NULL;
    const bool works = portile_device_open("cpu", NULL, &device) == PORTILE_OK &&
                       count_wrong_results(device, 0) == 0;
    portile_device_release(device);
    return works;
}

static bool the_inherited_cpu_works(op_call *call)
{
    const bool works = op_run(call) == PORTILE_OK && sweep_call_has_result(call) &&
                       count_wrong_results(call->device, 0) == 0;
    sweep_call_free(call);
    portile_device_release(call->device);
    return works && a_new_cpu_works();
}

TEST_IN_CASE("fork", cpu_works_in_a_forked_child, 1)
{
    portile_device *device = open_with_threads("cpu");
    ck_assert_int_eq(count_wrong_results(device, 0), 0);
    op_call call = make_sample(device, &op_blocksparse_matmul);
    assert_in_child(the_inherited_cpu_works, &call);
    ck_assert(the_inherited_cpu_works(&call));
}

static bool opencl_is_lost(op_call *call)
{
    float value = 0;
    portile_buffer *buffer = NULL;
    portile_device *device = NULL;
    const bool lost = op_run(call) == PORTILE_DEVICE_LOST && strstr(portile_last_error(), "fork") &&
                      portile_device_wait(call->device) == PORTILE_DEVICE_LOST &&
                      portile_buffer_read(call->owned[2], 0, &value, 4) == PORTILE_DEVICE_LOST &&
                      portile_buffer_write(call->owned[2], 0, &value, 4) == PORTILE_DEVICE_LOST &&
                      portile_buffer_create(call->device, 4, &buffer) == PORTILE_DEVICE_LOST &&
                      portile_device_open("opencl:0", NULL, &device) == PORTILE_DEVICE_LOST;
    sweep_call_free(call);
    portile_device_release(call->device);
    return lost && a_new_cpu_works();
}

static void assert_is_lost_only_in_a_child(const char *name)
{
    op_call call = make_sample(open_device(name), &op_blocksparse_matmul);
    assert_ok(op_run(&call));
    assert_ok(portile_device_wait(call.device));
    assert_in_child(opencl_is_lost, &call);
    assert_ok(op_run(&call));
    ck_assert(sweep_call_has_result(&call));
    sweep_call_free(&call);
    portile_device_release(call.device);
}

TEST_IN_CASE("fork", opencl_is_lost_in_a_forked_child, 1)
{
    for_each_opencl_device(assert_is_lost_only_in_a_child);
}
