/* What the Check suites share. Check forks for each test, and a child forked after OpenCL started
 * hangs, so only the body of a test may look for devices. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "sweep/call.h"

#include <portile/portile.h>

#include <check.h>
#include <stdbool.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* The platform name of PoCL, which selects it as a device. */
#define POCL "Portable Computing Language"

/* Define a test and add it to the suite, in a Check case that is named after the file, as "views"
 * for test_views.c. A loop test runs once for each `_i` below `turns`. */
#define TEST(test) LOOP_TEST(test, 1)
#define LOOP_TEST(test, turns) TEST_IN_CASE(__FILE__, test, turns)
#define TEST_IN_CASE(name, test, turns)                       \
    static const TTest *test;                                 \
    __attribute__((constructor)) static void add_##test(void) \
    {                                                         \
        tcase_add_loop_test(find_case(name), test, 0, turns); \
    }                                                         \
    START_TEST(test)

/* These run before and after each of the file's tests, in its process. Either may be NULL. */
#define FIXTURE(set_up, tear_down)                                         \
    __attribute__((constructor)) static void add_fixture(void)             \
    {                                                                      \
        tcase_add_checked_fixture(find_case(__FILE__), set_up, tear_down); \
    }

/* The case with this name, or of this file. It is made at its first use. */
TCase *find_case(const char *name);

/* A program that lists its tests itself, without those macros, defines this. */
Suite *make_suite(void);

/* A new case of `suite`, with a time limit that allows for compiling kernels. */
TCase *add_case(Suite *suite, const char *name);

#define assert_ok(call) ck_assert_msg((call) == PORTILE_OK, "%s", portile_last_error())

#define assert_says(text, words) \
    ck_assert_msg(strstr(text, words), "\"%s\" is not in:\n%.2000s", words, text)

/* The call must return `expected`, with `words` in its message. */
#define assert_fails(call, expected, words)       \
    do {                                          \
        ck_assert_int_eq(call, expected);         \
        assert_says(portile_last_error(), words); \
    } while (0)

/* These fail the test if they can't do their job. */
portile_device *open_device(const char *name);
portile_device_info info_of(const portile_device *device);
portile_tensor make_floats(portile_device *device, int64_t count, const float *values);
portile_tensor make_matrix(portile_device *device, portile_dtype dtype, int64_t rows, int64_t cols,
                           const void *data);
op_call make_sample(portile_device *device, const op_record *op);
void assert_floats(const portile_tensor *tensor, int64_t count, const float *expected);
void assert_sample_works(portile_device *device, const op_record *op);

/* A variable of one of these types releases what it holds at the end of its block. */
#define SCOPED(release) __attribute__((cleanup(release)))
#define scoped_device SCOPED(release_device) portile_device *
#define scoped_tensor SCOPED(portile_tensor_release) portile_tensor
#define scoped_call SCOPED(sweep_call_free) op_call
#define scoped_folder SCOPED(remove_folder) const folder
void release_device(portile_device **device);

/* As open_device(). It fills in the options' size. */
portile_device *open_device_with(const char *name, portile_device_options options);

/* FIXTURE(open_cpu, close_cpu) gives each test this device. */
extern portile_device *cpu_device;
void open_cpu(void);
void close_cpu(void);

/* Both fail the test if there is no OpenCL device. */
void for_each_device(void (*test)(const char *name));
void for_each_opencl_device(void (*test)(const char *name));

/* Defines a Check test whose body runs once for each device, which is called `name`. */
#define TEST_ON(for_each, test)              \
    static void test##_on(const char *name); \
    TEST(test)                               \
    {                                        \
        for_each(test##_on);                 \
    }                                        \
    static void test##_on(const char *name)

#define TEST_ON_EACH_DEVICE(test) TEST_ON(for_each_device, test)
#define TEST_ON_EACH_OPENCL_DEVICE(test) TEST_ON(for_each_opencl_device, test)

/* The process's address space. After cap_memory(), it may grow by only so many bytes. A driver
 * needs the cap lifted to start or to compile. */
int64_t mapped_bytes(void);
void cap_memory(int64_t more);
void lift_memory_cap(void);

/* Counts the buffers that the library makes with OpenCL, which must be loaded, from now on. */
void count_buffers(void);

extern struct buffer_counts {
    int created;
    int64_t held_bytes, peak_bytes;
} driver_buffers;

typedef struct folder {
    char path[512];
} folder;

/* An empty folder under the working directory. */
folder make_folder(void);
void remove_folder(const folder *made);

/* The result lasts until the next call. */
const char *path_in(const folder *root, const char *name);

/* Makes any folders that `name` needs. */
void write_in(const folder *root, const char *name, const char *text);

/* The entries of a folder, such as /proc/self/task, apart from hidden ones. */
int count_entries(const char *path);

#endif
