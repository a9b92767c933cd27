/* How the cpu device fits itself to the machine: threads, quotas and caches. */
#include "tests/support.h"

#include "src/core/system/linux.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define THREADS "/proc/self/task"

static int64_t cpu_microseconds(clockid_t clock)
{
    struct timespec time;
    ck_assert_int_eq(clock_gettime(clock, &time), 0);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int64_t microseconds_of_other_threads(void)
{
    return cpu_microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_microseconds(CLOCK_THREAD_CPUTIME_ID);
}

/* Multiplies and adds square matrices. */
static void compute(portile_device *device, int64_t side, int times)
{
    float *zeros = calloc((size_t)(side * side), sizeof *zeros);
    scoped_tensor a = make_matrix(device, PORTILE_F32, side, side, zeros);
    scoped_tensor c = make_matrix(device, PORTILE_F32, side, side, zeros);
    int failures = 0;
    for (int i = 0; i < times; i++) {
        failures += portile_matmul(device, &a, &a, &c, NULL) != PORTILE_OK;
        failures += portile_add(device, &a, &a, &c, NULL) != PORTILE_OK;
    }
    ck_assert_int_eq(failures, 0);
    free(zeros);
}

static portile_device *open_with_four_threads(void)
{
    setenv("PORTILE_THREADS", "4", 1);
    return open_device("cpu");
}

TEST(the_pool_has_the_threads_asked_for_until_it_closes)
{
    const int before = count_entries(THREADS);
    portile_device *device = open_with_four_threads();
    compute(device, 512, 2);
    ck_assert_int_eq(count_entries(THREADS), before + 3);
    portile_device_release(device);
    /* The system lists a thread for a moment after it is joined. */
    for (int tries = 0; tries < 1000 && count_entries(THREADS) > before; tries++)
        usleep(1000);
    ck_assert_int_eq(count_entries(THREADS), before);
}

TEST(the_affinity_mask_limits_the_threads)
{
    unsetenv("PORTILE_THREADS");
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ck_assert_int_eq(sched_setaffinity(0, sizeof mask, &mask), 0);
    const int before = count_entries(THREADS);
    scoped_device device = open_device("cpu");
    ck_assert_int_eq(info_of(device).compute_units, 1);
    compute(device, 512, 1);
    ck_assert_int_eq(count_entries(THREADS), before);
}

TEST(tiny_calls_start_no_thread)
{
    const int before = count_entries(THREADS);
    scoped_device device = open_with_four_threads();
    compute(device, 64, 1);
    for (int op = 0; op < op_count; op++)
        assert_sample_works(device, op_list[op]);
    ck_assert_int_eq(count_entries(THREADS), before);
}

TEST(the_pool_sleeps_when_idle_and_through_tiny_calls)
{
    scoped_device device = open_with_four_threads();
    compute(device, 512, 2);
    usleep(200000);
    const int64_t before = microseconds_of_other_threads();
    usleep(200000);
    compute(device, 32, 20000);
    ck_assert_int_lt(microseconds_of_other_threads() - before, 2000);
}

/* ---- On an imitation of /proc and /sys ---- */

TEST(the_tightest_quota_of_cgroup_2_counts)
{
    scoped_folder root = make_folder();
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), INT_MAX);
    write_in(&root, "proc/self/cgroup", "0::/pod/job\n");
    write_in(&root, "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), INT_MAX);
    write_in(&root, "sys/fs/cgroup/pod/job/cpu.max", "800000 100000\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), 8);
    write_in(&root, "sys/fs/cgroup/pod/cpu.max", "125000 50000\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), 3);
    write_in(&root, "sys/fs/cgroup/cpu.max", "10000 100000\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), 1);
}

/* A container sees the host's name for its group, but has that group mounted at the top. */
TEST(the_quota_of_cgroup_1_counts)
{
    scoped_folder root = make_folder();
    write_in(&root, "proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/1f\n0::/\n");
    write_in(&root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    write_in(&root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), INT_MAX);
    write_in(&root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    ck_assert_int_eq(ptl_cpu_quota_under(root.path), 4);
}

static void write_cache(const folder *root, int index, const char *level, const char *size,
                        const char *sharers)
{
    const char *const files[][2] = {{"level", level}, {"size", size}, {"shared_cpu_map", sharers}};
    for (int i = 0; i < COUNT(files); i++) {
        char name[128];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu0/cache/index%d/%s", index,
                 files[i][0]);
        write_in(root, name, files[i][1]);
    }
}

TEST(caches_are_divided_among_their_cpus)
{
    scoped_folder root = make_folder();
    ck_assert_int_eq(ptl_cache_share_under(root.path, 2), 0);
    write_cache(&root, 0, "1\n", "48K\n", "00000001,00000001\n");
    write_cache(&root, 1, "2\n", "2048K\n", "00000001,00000001\n");
    write_cache(&root, 2, "3\n", "98304K\n", "0000ffff,0000ffff\n");
    ck_assert_int_eq(ptl_cache_share_under(root.path, 2), 1 << 20);
    ck_assert_int_eq(ptl_cache_share_under(root.path, 3), 3 << 20);
}
