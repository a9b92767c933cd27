/* Listing devices, and choosing one by name, by environment and by default. */
#include "tests/support.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static void clear_environment(void)
{
    unsetenv("PORTILE_DEVICE");
    unsetenv("PORTILE_KERNELS");
    unsetenv("PORTILE_THREADS");
}

FIXTURE(clear_environment, NULL)

static portile_device_info info_on_opening(const char *name, const portile_device_options *options)
{
    scoped_device device = NULL;
    assert_ok(portile_device_open(name, options, &device));
    const portile_device_info info = info_of(device);
    return info;
}

static void assert_opens(const char *name, const char *expected)
{
    const portile_device_info info = info_on_opening(name, NULL);
    ck_assert_str_eq(info.name, expected);
}

static void assert_units(const char *name, const portile_device_options *options,
                         const char *expected)
{
    const portile_device_info info = info_on_opening(name, options);
    ck_assert_str_eq(info.units, expected);
}

TEST(the_list_starts_with_cpu_and_numbers_the_rest)
{
    int count = 0;
    assert_ok(portile_device_count(&count));
    ck_assert_int_ge(count, 2);
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    for (int index = 0; index < count; index++) {
        char name[32] = "cpu";
        if (index > 0)
            snprintf(name, sizeof name, "opencl:%d", index - 1);
        assert_ok(portile_device_describe(index, &info));
        ck_assert_str_eq(info.name, name);
        ck_assert_str_ne(info.description, "");
        ck_assert((index == 0) == (info.driver[0] == '\0'));
        ck_assert_int_gt(info.compute_units, 0);
        ck_assert_int_gt(info.max_buffer_bytes, 0);

        const portile_device_info opened = info_on_opening(name, NULL);
        ck_assert_str_eq(opened.name, name);
        ck_assert_str_eq(opened.description, info.description);
        ck_assert_int_eq(opened.kind, info.kind);
        ck_assert_str_ne(opened.units, "");
    }
    assert_fails(portile_device_describe(count, &info), PORTILE_NO_DEVICE, "index");
    assert_fails(portile_device_describe(-1, &info), PORTILE_NO_DEVICE, "-1");
}

TEST(part_of_a_name_matches_in_any_case)
{
    const portile_device_info pocl = info_on_opening(POCL, NULL);
    ck_assert_int_eq(pocl.kind, PORTILE_DEVICE_CPU);
    assert_opens("portable COMPUTING", pocl.name);
    char shouted[sizeof pocl.description];
    for (size_t i = 0; i < sizeof shouted; i++)
        shouted[i] = (char)toupper((unsigned char)pocl.description[i]);
    assert_opens(shouted + 1, pocl.name);
}

TEST(an_unknown_name_is_an_error)
{
    static const char *const names[] = {"no such chip", "opencl:99", "opencl:-1", "opencl:0x"};
    for (int i = 0; i < COUNT(names); i++) {
        portile_device *device = NULL;
        assert_fails(portile_device_open(names[i], NULL, &device), PORTILE_NO_DEVICE, names[i]);
        ck_assert_ptr_null(device);
    }
}

TEST(the_default_is_a_gpu_or_else_cpu)
{
    const portile_device_info info = info_on_opening(NULL, NULL);
    ck_assert(info.kind == PORTILE_DEVICE_GPU || strcmp(info.name, "cpu") == 0);
    assert_opens("", info.name);
}

TEST(portile_device_sets_the_default)
{
    setenv("PORTILE_DEVICE", "opencl:0", 1);
    assert_opens(NULL, "opencl:0");
    assert_opens("", "opencl:0");
    assert_opens("cpu", "cpu");
    setenv("PORTILE_DEVICE", "no such chip", 1);
    portile_device *device = NULL;
    assert_fails(portile_device_open(NULL, NULL, &device), PORTILE_NO_DEVICE, "PORTILE_DEVICE");
}

TEST(portile_kernels_caps_the_units)
{
    const portile_device_info uncapped = info_on_opening("cpu", NULL);
    setenv("PORTILE_KERNELS", "scalar,fma", 1);
    assert_units("cpu", NULL, "scalar");
    assert_units("opencl:0", NULL, "fma");
    portile_device *device = open_device("cpu");
    op_call call = make_sample(device, &op_matmul);
    assert_ok(op_run(&call));
    ck_assert_int_eq(strncmp(portile_last_kernel(), "scalar ", 7), 0);
    sweep_call_free(&call);
    portile_device_release(device);

    /* The option wins, and another back end's unit is no cap. */
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    snprintf(options.kernels, sizeof options.kernels, "fma");
    assert_units("cpu", &options, uncapped.units);

    setenv("PORTILE_KERNELS", "abacus", 1);
    assert_fails(portile_device_open("cpu", NULL, &device), PORTILE_INVALID, "abacus");
}

TEST(threads_come_from_the_option_or_the_environment)
{
    portile_device_options options = PORTILE_DEVICE_OPTIONS_INIT;
    setenv("PORTILE_THREADS", "3", 1);
    ck_assert_int_eq(info_on_opening("cpu", &options).compute_units, 3);
    options.threads = 5;
    ck_assert_int_eq(info_on_opening("cpu", &options).compute_units, 5);
    setenv("PORTILE_THREADS", "many", 1);
    portile_device *device = NULL;
    assert_fails(portile_device_open("cpu", NULL, &device), PORTILE_INVALID, "many");
}

TEST(without_a_driver_there_is_still_cpu)
{
    scoped_folder empty = make_folder();
    setenv("OCL_ICD_VENDORS", empty.path, 1);
    unsetenv("OCL_ICD_FILENAMES");
    int count = 0;
    assert_ok(portile_device_count(&count));
    ck_assert_int_eq(count, 1);
    scoped_device device = NULL;
    assert_fails(portile_device_open("opencl:0", NULL, &device), PORTILE_NO_DEVICE, "opencl:0");
    assert_opens(NULL, "cpu");
    device = open_device(NULL);
    assert_sample_works(device, &op_matmul);
}

TEST(the_version_and_statuses_have_names)
{
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", PORTILE_VERSION_MAJOR, PORTILE_VERSION_MINOR,
             PORTILE_VERSION_PATCH);
    ck_assert_str_eq(portile_version(), version);
    ck_assert_str_eq(portile_status_name(PORTILE_INVALID), "invalid argument");
    for (int status = PORTILE_OK; status <= PORTILE_DEVICE_LOST; status++)
        for (int other = status + 1; other <= PORTILE_DEVICE_LOST + 1; other++)
            ck_assert_str_ne(portile_status_name((portile_status)status),
                             portile_status_name((portile_status)other));
}
