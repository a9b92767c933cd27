/* With OpenCL missing or broken, there is still "cpu", and the user is told why. */
#include "bench/cli/commands.h"
#include "mock.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* What `portile devices` prints. */
static const char *list_devices(void)
{
    static char text[8192];
    FILE *file = tmpfile();
    ck_assert(file);
    (void)fflush(stdout);
    ck_assert_int_ge(dup2(fileno(file), STDOUT_FILENO), 0);
    ck_assert_int_eq(command_devices(1, (char *[]){"portile devices", NULL}), 0);
    (void)fflush(stdout);
    ck_assert_int_gt(pread(fileno(file), text, sizeof text - 1, 0), 0);
    (void)fclose(file);
    return text;
}

static const struct {
    const char *loader;
    defect has;
    const char *reason;
} breakages[] = {
    {"libNoSuchOpenCL.so.1", NO_DEFECT, "there is no OpenCL loader"},
    {"libm.so.6", NO_DEFECT, "which OpenCL 1.2 has"},
    {NULL, NO_PLATFORM, "finds no driver"},
    {NULL, NO_DEVICE, "shows no device"},
    {NULL, ANSWERS_NO_QUERY, "left out"},
    {NULL, MAKES_NO_CONTEXT, "creating a context"},
    {NULL, REJECTS_ALL_SOURCE, "the mock's build log"},
    {NULL, LAUNCHES_NOTHING, "launching a kernel"},
    {NULL, COMPUTES_NOTHING, "wrong"},
};

LOOP_TEST(the_default_is_cpu_and_the_command_says_why, COUNT(breakages))
{
    other_loader = breakages[_i].loader;
    mock.has = breakages[_i].has;
    if (!other_loader)
        install_mock();
    const char *text = list_devices();
    assert_says(text, "cpu (default)");
    assert_says(text, "no GPU that works");
    assert_says(text, breakages[_i].reason);

    portile_device *device = open_device(NULL);
    ck_assert_str_eq(info_of(device).name, "cpu");
    assert_sample_works(device, &op_matmul);
    portile_device_release(device);
    /* Asking for the GPU by name is an error with the same reason. */
    if (mock.has < LAUNCHES_NOTHING) {
        ck_assert_int_ne(portile_device_open("opencl:0", NULL, &device), PORTILE_OK);
        assert_says(portile_last_error(), breakages[_i].reason);
    }
    ck_assert_int_eq(held_of_driver(), 0);
}

TEST(a_gpu_that_works_is_the_default)
{
    install_mock();
    const char *text = list_devices();
    assert_says(text, "opencl:0 (default)");
    assert_says(text, MOCK_UNITS);
    ck_assert_ptr_null(strstr(text, "warning"));
}

LOOP_TEST(a_driver_that_refuses_the_patch_keeps_the_plainer_units, 2)
{
    install_mock();
    mock.has = _i ? GIVES_NO_PTX : REJECTS_BINARIES;
    const char *text = list_devices();
    assert_says(text, "opencl:0 (default)");
    assert_says(text, "units        fma mma\n");
    assert_says(text, "the unit wgmma fails its self-test");
}

LOOP_TEST(an_older_hopper_driver_is_not_tried_and_the_command_says_why, 2)
{
    mock.driver = _i ? "550.54.15" : "unknown";
    install_mock();
    const char *text = list_devices();
    assert_says(text, "units        fma mma\n");
    assert_says(text, "without wgmma and wgmma-tf32, for which NVIDIA's driver must be 555");
    ck_assert_ptr_null(strstr(text, "self-test"));
}

static void open_default(void)
{
    portile_device *device = NULL;
    STEP(portile_device_open(NULL, NULL, &device));
    require(device && (strcmp(info_of(device).name, "opencl:0") == 0 || *warnings()),
            "the GPU went without a word");
    TEAR_DOWN(portile_device_release(device));
}

LOOP_TEST(there_is_a_default_device_whatever_fails, ALL_FAULTS)
{
    install_mock();
    setenv("PORTILE_KERNELS", "fma", 1);
    ck_assert_int_ge(try_each_position("the default", &faults[_i], open_default), 1);
}

static const fault *shortage;
static int position;

static bool *has_struck; /* shared with the children */

static void list_with_a_fault(void)
{
    install_mock();
    plan_fault(shortage, position);
    int count = 0;
    enter_library(true);
    const portile_status status = portile_device_count(&count);
    leave_library();
    assert_ok(status);
    *has_struck = struck_function();
    /* A shortage that has passed costs neither the device nor its units. */
    portile_device *device = open_device(NULL);
    ck_assert_str_eq(info_of(device).units, mock.is_intel ? "fma dpas" : MOCK_UNITS);
    portile_device_release(device);
    assert_ok(portile_device_count(&count));
    ck_assert_int_eq(count, 2);
}

LOOP_TEST(each_request_of_the_listing_fails, 3)
{
    /* The host's memory is needed only to ask about Intel's units. */
    mock.is_intel = _i > 0;
    shortage = &faults[_i == 2 ? 0 : HOST_FAULTS];
    has_struck = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(has_struck != MAP_FAILED);
    for (*has_struck = true; *has_struck; position++)
        assert_child_passes(start_child(list_with_a_fault));
    ck_assert_int_ge(position, 2);
}

static portile_device *inherited;

static void use_inherited_device(void)
{
    plan_fault(&faults[HOST_FAULTS], 0);
    enter_library(true);
    assert_fails(portile_device_wait(inherited), PORTILE_DEVICE_LOST, "fork");
    portile_device_release(inherited);
    assert_fails(portile_device_open(MOCK, NULL, &inherited), PORTILE_DEVICE_LOST, "fork");
    ck_assert_str_eq(info_of(open_device(NULL)).name, "cpu");
    ck_assert_msg(!struck_function(), "the child called %s", struck_function());
}

/* The second time, there is no memory to register a handler for forks. */
LOOP_TEST(a_forked_child_never_calls_the_driver, 2)
{
    plan_fault(&faults[0], 0);
    enter_library(_i);
    assert_ok(ptl_cl_load());
    leave_library();
    ck_assert_pstr_eq(struck_function(), _i ? "pthread_atfork" : NULL);
    install_mock();
    inherited = open_device(NULL);
    assert_child_passes(start_child(use_inherited_device));
    assert_ok(portile_device_wait(inherited));
    portile_device_release(inherited);
}
