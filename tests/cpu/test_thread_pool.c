/* A device on threads that its caller lends. */
#include "tests/support.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIDE = 200, MOST_THREADS = 8 };

typedef struct lender {
    int threads;
    int loops, widest_loop;
} lender;

typedef struct turn {
    portile_task task;
    void *context;
    int32_t index;
    bool keeps_rounding;
} turn;

static int32_t count_threads(void *user)
{
    return ((lender *)user)->threads;
}

static void *take_turn(void *argument)
{
    turn *self = argument;
    fesetround(FE_UPWARD);
    self->task(self->context, self->index);
    self->keeps_rounding = fegetround() == FE_UPWARD;
    return NULL;
}

static void run_on_new_threads(void *user, int32_t count, portile_task task, void *context)
{
    lender *self = user;
    self->loops++;
    self->widest_loop = count > self->widest_loop ? count : self->widest_loop;
    ck_assert_int_le(count, MOST_THREADS);
    pthread_t threads[MOST_THREADS];
    turn turns[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        turns[i] = (turn){task, context, i, false};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, take_turn, &turns[i]), 0);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        ck_assert(turns[i].keeps_rounding);
    }
}

static void run_backwards(void *user, int32_t count, portile_task task, void *context)
{
    ((lender *)user)->loops++;
    while (count > 0)
        task(context, --count);
}

static portile_thread_pool pool_of(lender *user)
{
    portile_thread_pool pool = PORTILE_THREAD_POOL_INIT;
    pool.user = user;
    pool.count_threads = count_threads;
    pool.parallel_for = run_on_new_threads;
    return pool;
}

static portile_tensor a, c;
static float expected[SIDE * SIDE];

static bool square_into(float *result)
{
    static const float zeros[SIDE * SIDE];
    return portile_tensor_write(&c, zeros, sizeof zeros) == PORTILE_OK &&
           portile_matmul(cpu_device, &a, &a, &c, NULL) == PORTILE_OK &&
           portile_tensor_read(&c, result, sizeof expected) == PORTILE_OK;
}

static bool gives_the_same_bits(void)
{
    static float result[SIDE * SIDE];
    return square_into(result) && memcmp((char *)result, (char *)expected, sizeof result) == 0;
}

static void set_up(void)
{
    cpu_device = open_device_with("cpu", (portile_device_options){.threads = 1});
    for (int i = 0; i < SIDE * SIDE; i++)
        expected[i] = 1.0F / (float)(1 + i % 97);
    a = make_matrix(cpu_device, PORTILE_F32, SIDE, SIDE, expected);
    c = make_matrix(cpu_device, PORTILE_F32, SIDE, SIDE, NULL);
    ck_assert(square_into(expected));
}

static void tear_down(void)
{
    portile_tensor_release(&a);
    portile_tensor_release(&c);
    close_cpu();
}

FIXTURE(set_up, tear_down)

TEST(the_count_may_change_between_calls)
{
    lender user;
    const portile_thread_pool pool = pool_of(&user);
    assert_ok(portile_device_set_thread_pool(cpu_device, &pool));
    static const int counts[] = {3, 1, 2, 0, -5, 4};
    for (int i = 0; i < COUNT(counts); i++) {
        user = (lender){.threads = counts[i]};
        ck_assert(gives_the_same_bits());
        ck_assert_int_eq(user.widest_loop, counts[i] > 1 ? counts[i] : 0);
    }
}

TEST(a_pool_may_run_its_tasks_one_by_one_and_the_device_starts_no_thread)
{
    const int threads_before = count_entries("/proc/self/task");
    lender user = {.threads = INT32_MAX};
    portile_thread_pool pool = pool_of(&user);
    pool.parallel_for = run_backwards;
    assert_ok(portile_device_set_thread_pool(cpu_device, &pool));
    ck_assert(gives_the_same_bits());
    ck_assert_int_gt(user.loops, 0);
    ck_assert_int_eq(count_entries("/proc/self/task"), threads_before);
}

TEST(a_pool_can_be_taken_back)
{
    lender user = {.threads = 2};
    const portile_thread_pool pool = pool_of(&user);
    assert_ok(portile_device_set_thread_pool(cpu_device, &pool));
    assert_ok(portile_device_set_thread_pool(cpu_device, NULL));
    ck_assert(gives_the_same_bits());
    ck_assert_int_eq(user.loops, 0);
}

TEST(a_forked_child_forgets_the_pool)
{
    lender user = {.threads = 2};
    const portile_thread_pool pool = pool_of(&user);
    assert_ok(portile_device_set_thread_pool(cpu_device, &pool));
    const pid_t child = fork();
    if (child == 0)
        _exit(!gives_the_same_bits() || user.loops > 0);
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    ck_assert(gives_the_same_bits());
    ck_assert_int_gt(user.loops, 0);
}

TEST(a_refused_pool_leaves_the_one_before)
{
    lender user = {.threads = 2};
    const portile_thread_pool good = pool_of(&user);
    assert_ok(portile_device_set_thread_pool(cpu_device, &good));
    portile_thread_pool bad[] = {good, good, good};
    bad[0].size = 0;
    bad[1].count_threads = NULL;
    bad[2].parallel_for = NULL;
    static const char *const words[] = {"pool has size 0", "count_threads", "parallel_for"};
    for (int i = 0; i < COUNT(bad); i++)
        assert_fails(portile_device_set_thread_pool(cpu_device, &bad[i]), PORTILE_INVALID,
                     words[i]);
    assert_fails(portile_device_set_thread_pool(NULL, &good), PORTILE_INVALID, "device is NULL");
    ck_assert(gives_the_same_bits());
    ck_assert_int_gt(user.loops, 0);
}

TEST_ON_EACH_OPENCL_DEVICE(only_cpu_takes_a_pool)
{
    portile_device *device = open_device(name);
    const portile_thread_pool pool = pool_of(NULL);
    assert_fails(portile_device_set_thread_pool(device, &pool), PORTILE_UNSUPPORTED, "only cpu");
    portile_device_release(device);
}
