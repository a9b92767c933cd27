/* The sweep, on every device. Each Check case is a share that can run beside the others. */
#include "support.h"
#include "sweep/sweep.h"

#include <stdio.h>
#include <stdlib.h>

enum { OPENCL_PARTS = 2 };

/* The state of one forked test. */
static sweep_request request;
static int passed, failed;

static bool is_forbidden_skip(const sweep_event *event)
{
    const char *ci = getenv("CI");
    return strcmp(event->group, "clblast") == 0 && ci && strcmp(ci, "true") == 0;
}

static void record(void *user, const sweep_event *event)
{
    (void)user;
    if (event->outcome == SWEEP_PASSED) {
        passed++;
        return;
    }
    const bool is_failure = event->outcome == SWEEP_FAILED || is_forbidden_skip(event);
    failed += is_failure;
    fprintf(stderr, "%s on %s (%s), %s: %s\n", is_failure ? "FAILED" : "skipped", request.device,
            event->variant, event->group, event->detail);
}

static void sweep_device(const char *name)
{
    request.device = name;
    request.report = record;
    const int passed_before = passed;
    assert_ok(sweep_run(&request));
    ck_assert_int_gt(passed, passed_before);
    fprintf(stderr, "%s: %d cases passed\n", name, passed - passed_before);
}

START_TEST(cpu_passes)
{
    sweep_device("cpu");
    ck_assert_msg(failed == 0, "%d cases failed", failed);
}
END_TEST

START_TEST(opencl_devices_pass)
{
    request.part = _i;
    request.parts = OPENCL_PARTS;
    request.is_brief = true;
    for_each_opencl_device(sweep_device);
    ck_assert_msg(failed == 0, "%d cases failed", failed);
}
END_TEST

static TCase *add_long_case(Suite *suite, const char *name)
{
    TCase *tests = add_case(suite, name);
    tcase_set_timeout(tests, 1500);
    return tests;
}

Suite *make_suite(void)
{
    static const char *const part_names[OPENCL_PARTS] = {"opencl-1", "opencl-2"};
    Suite *suite = suite_create("sweep");
    tcase_add_test(add_long_case(suite, "cpu"), cpu_passes);
    for (int part = 0; part < OPENCL_PARTS; part++)
        tcase_add_loop_test(add_long_case(suite, part_names[part]), opencl_devices_pass, part,
                            part + 1);
    return suite;
}
