/* Threads and forked children. Neither may use Check's assertions, so they return a verdict. */
#include "support.h"
#include "sweep/product.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 8 };

typedef struct worker {
    const char *name;
    portile_device *shared; /* NULL for a device of its own */
    portile_layout *layout; /* shared too */
    int index;
    int failures;
} worker;

static void count_failure(void *user, const sweep_event *event)
{
    if (event->outcome != SWEEP_PASSED) {
        fprintf(stderr, "%s\n", event->detail);
        ++*(int *)user;
    }
}

/* Products large enough to use the thread pool and the work space, with data that differs for each
 * `seed`, so that calls which trample each other show. */
static int count_wrong_products(portile_device *device, int seed)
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
    sweep_run_product(&context, &(sweep_product){.dtype = F32, MNK(200 + seed, 200, 100)});
    sweep_run_product(&context, &(sweep_product){.dtype = F32, MNK(16, 16, 9000 + seed)});
    return failures;
}

static bool function_works(portile_device *device, sweep_function function, portile_layout *layout)
{
    sweep_call call;
    bool works = sweep_call_prepare(device, function, &call) == PORTILE_OK;
    sweep_call altered = call;
    if (layout)
        altered.layout = layout;
    works = works && sweep_call_make(&altered) == PORTILE_OK && sweep_call_has_result(&call);
    sweep_call_free(&call);
    return works;
}

static void *work(void *argument)
{
    worker *self = argument;
    portile_device *device = portile_device_retain(self->shared);
    if (!device && portile_device_open(self->name, NULL, &device) != PORTILE_OK) {
        self->failures++;
        return NULL;
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int function = 0; function < CALL_COUNT; function++)
            self->failures += !function_works(device, (sweep_function)function, self->layout);
        self->failures += count_wrong_products(device, round * THREADS + self->index);
    }
    portile_device_release(device);
    return NULL;
}

static void assert_workers_succeed(worker model, int count)
{
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (int i = 0; i < count; i++) {
        workers[i] = model;
        workers[i].index = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++) {
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
        ck_assert_int_eq(workers[i].failures, 0);
    }
}

TEST_ON_EACH_DEVICE(threads_share_a_device_and_a_layout)
{
    sweep_call call;
    assert_ok(sweep_call_prepare(open_device(name), CALL_BLOCKSPARSE, &call));
    assert_workers_succeed((worker){.shared = call.device, .layout = call.layout}, THREADS);
    sweep_call_free(&call);
    portile_device_release(call.device);
}

TEST_ON_EACH_DEVICE(threads_open_their_own_devices)
{
    assert_workers_succeed((worker){.name = name}, 2);
}

static void *fail_differently(void *verdict)
{
    const bool started_clear = !*portile_last_error() && !*portile_last_kernel();
    *(bool *)verdict = started_clear && portile_device_count(NULL) == PORTILE_INVALID &&
                       strstr(portile_last_error(), "portile_device_count");
    return NULL;
}

START_TEST(each_thread_has_its_own_last_error)
{
    portile_device *device = open_device("cpu");
    assert_function_works(device, CALL_MATMUL);
    ck_assert_int_eq(portile_device_wait(NULL), PORTILE_INVALID);
    pthread_t thread;
    bool verdict = false;
    ck_assert_int_eq(pthread_create(&thread, NULL, fail_differently, &verdict), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert(verdict);
    ck_assert_ptr_nonnull(strstr(portile_last_error(), "portile_device_wait"));
    portile_device_release(device);
}
END_TEST

static void assert_in_child(bool (*check)(sweep_call *call), sweep_call *call)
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
                       count_wrong_products(device, 0) == 0;
    portile_device_release(device);
    return works;
}

static bool the_inherited_cpu_works(sweep_call *call)
{
    const bool works = sweep_call_make(call) == PORTILE_OK && sweep_call_has_result(call) &&
                       count_wrong_products(call->device, 0) == 0;
    sweep_call_free(call);
    portile_device_release(call->device);
    return works && a_new_cpu_works();
}

START_TEST(cpu_works_in_a_forked_child)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    options.threads = 3;
    portile_device *device = NULL;
    assert_ok(portile_device_open("cpu", &options, &device));
    ck_assert_int_eq(count_wrong_products(device, 0), 0);
    sweep_call call;
    assert_ok(sweep_call_prepare(device, CALL_BLOCKSPARSE, &call));
    assert_in_child(the_inherited_cpu_works, &call);
    ck_assert(the_inherited_cpu_works(&call));
}
END_TEST

static bool opencl_is_lost(sweep_call *call)
{
    float value = 0;
    portile_buffer *buffer = NULL;
    portile_device *device = NULL;
    const bool lost = sweep_call_make(call) == PORTILE_DEVICE_LOST &&
                      strstr(portile_last_error(), "fork") &&
                      portile_device_wait(call->device) == PORTILE_DEVICE_LOST &&
                      portile_buffer_read(call->c.buffer, 0, &value, 4) == PORTILE_DEVICE_LOST &&
                      portile_buffer_write(call->c.buffer, 0, &value, 4) == PORTILE_DEVICE_LOST &&
                      portile_buffer_create(call->device, 4, &buffer) == PORTILE_DEVICE_LOST &&
                      portile_device_open("opencl:0", NULL, &device) == PORTILE_DEVICE_LOST;
    sweep_call_free(call);
    portile_device_release(call->device);
    return lost && a_new_cpu_works();
}

TEST_ON_EACH_OPENCL_DEVICE(opencl_is_lost_in_a_forked_child)
{
    sweep_call call;
    assert_ok(sweep_call_prepare(open_device(name), CALL_BLOCKSPARSE, &call));
    assert_ok(sweep_call_make(&call));
    assert_ok(portile_device_wait(call.device));
    assert_in_child(opencl_is_lost, &call);
    assert_ok(sweep_call_make(&call));
    ck_assert(sweep_call_has_result(&call));
    sweep_call_free(&call);
    portile_device_release(call.device);
}

Suite *make_suite(void)
{
    Suite *suite = suite_create("threads");
    TCase *tests = add_case(suite, "threads");
    tcase_add_test(tests, threads_share_a_device_and_a_layout);
    tcase_add_test(tests, threads_open_their_own_devices);
    tcase_add_test(tests, each_thread_has_its_own_last_error);
    tests = add_case(suite, "fork");
    tcase_add_test(tests, cpu_works_in_a_forked_child);
    tcase_add_test(tests, opencl_is_lost_in_a_forked_child);
    return suite;
}
