#include "trial.h"

#include "mock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NVIDIA_FAULT = -9999 };

const fault faults[ALL_FAULTS] = {
    {"no host memory", 0, ONCE, PORTILE_OUT_OF_MEMORY, 0, NULL},
    {"no host memory for a while", 0, UNTIL_THE_CALL_RETURNS, PORTILE_OUT_OF_MEMORY, 0, NULL},

    {"no memory in the driver", CL_OUT_OF_HOST_MEMORY, ONCE, PORTILE_OUT_OF_MEMORY, 0, NULL},
    {"no device memory", CL_MEM_OBJECT_ALLOCATION_FAILURE, ONCE, PORTILE_OUT_OF_MEMORY, 0, NULL},
    {"an odd error", CL_INVALID_OPERATION, ONCE, PORTILE_DRIVER_ERROR, 0, NULL},
    {"a build failure", CL_BUILD_PROGRAM_FAILURE, ONCE, PORTILE_UNSUPPORTED, PORTILE_DRIVER_ERROR,
     "BuildProgram"},
    {"build failures for a while", CL_BUILD_PROGRAM_FAILURE, UNTIL_THE_CALL_RETURNS,
     PORTILE_UNSUPPORTED, PORTILE_DRIVER_ERROR, "BuildProgram"},
    /* The device is given up if its work can't be waited for. */
    {"no memory in the driver for a while", CL_OUT_OF_HOST_MEMORY, UNTIL_THE_CALL_RETURNS,
     PORTILE_OUT_OF_MEMORY, PORTILE_DEVICE_LOST, NULL},
    /* As Intel's driver reports a shortage. */
    {"no resources", CL_OUT_OF_RESOURCES, ONCE, PORTILE_OUT_OF_MEMORY, 0, NULL},

    /* OpenCL has no code for a loss, so drivers differ. */
    {"an unavailable device", CL_DEVICE_NOT_AVAILABLE, FOR_GOOD, PORTILE_DEVICE_LOST, 0, NULL},
    {"NVIDIA's fault", NVIDIA_FAULT, FOR_GOOD, PORTILE_DEVICE_LOST, 0, NULL},
    {"no resources for good", CL_OUT_OF_RESOURCES, FOR_GOOD, PORTILE_DEVICE_LOST, 0, NULL},
    {"failed work for good", CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, FOR_GOOD,
     PORTILE_DEVICE_LOST, 0, NULL},
};

static struct {
    const char *title;
    const fault *kind;
    int position;
    portile_status failure; /* of the step that is being repeated */
    bool has_failed, is_lost;
    char warnings[4096];
} run;

/* For every test of the suite. */
__attribute__((constructor)) static void clear_environment(void)
{
    unsetenv("PORTILE_DEVICE");
    unsetenv("PORTILE_KERNELS");
    setenv("PORTILE_CACHE_DIR", "", 1);
}

void require(bool holds, const char *what)
{
    if (!holds)
        ck_abort_msg("%s, with %s at request %d (%s): %s\nlast error: %s\n%.1000s", run.title,
                     run.kind->name, run.position, struck_function() ? struck_function() : "none",
                     what, portile_last_error(), run.warnings);
}

bool has_any_step_failed(void)
{
    return run.has_failed;
}

bool was_lost(void)
{
    return run.is_lost;
}

const char *warnings(void)
{
    return run.warnings;
}

static void keep_warning(void *user, portile_log_level level, const char *message)
{
    (void)user;
    const size_t used = strlen(run.warnings);
    if (level == PORTILE_LOG_WARNING)
        (void)snprintf(run.warnings + used, sizeof run.warnings - used, "%s\n", message);
}

void end_set_up(portile_status status)
{
    leave_library();
    require(status == PORTILE_OK, "setting up failed");
}

bool begin_step(void)
{
    if (run.is_lost)
        return false;
    (void)portile_device_wait(NULL); /* so that a stale message can't pass for a new one */
    enter_library(true);
    return true;
}

static void check_failure(portile_status status)
{
    const char *error = portile_last_error();
    require(struck_function(), "a call failed before the fault");
    require(strncmp(error, "portile_", 8) == 0 && !strstr(error, "is NULL"), "it has no message");
    const bool is_opening = strstr(error, "_open:") || strstr(error, "_wrap_queue:");
    /* Until there is a queue, a loss can't be told from another failure. */
    require(status == run.kind->status || status == run.kind->other_status ||
                (is_opening && run.kind->lasts == FOR_GOOD),
            portile_status_name(status));
    require(mock.host_pointers == 0 || status == PORTILE_DEVICE_LOST,
            "the driver is still using the caller's memory");
}

bool must_repeat(portile_status status)
{
    leave_library();
    if (run.failure == PORTILE_OK) {
        if (status != PORTILE_OK)
            check_failure(status);
        run.failure = status;
        run.has_failed |= status != PORTILE_OK;
        return status != PORTILE_OK;
    }
    run.is_lost = status != PORTILE_OK;
    if (run.is_lost && run.kind->lasts != FOR_GOOD)
        require(run.failure == PORTILE_DEVICE_LOST, "the next call failed");
    if (run.is_lost)
        check_failure(status);
    run.failure = PORTILE_OK;
    return false;
}

static int try_all(const char *title, const fault *kind, void (*scenario)(void), bool may_keep)
{
    portile_set_log(keep_warning, NULL);
    for (int position = -1;; position++) {
        run = (__typeof__(run)){.title = title, .kind = kind, .position = position};
        const int host = held_of_host();
        const int driver = held_of_driver();
        mock.host_pointers = 0;
        plan_fault(position < 0 ? NULL : kind, position);
        scenario();
        require(may_keep || held_of_host() == host, "memory, a thread or a file has leaked");
        require(may_keep || held_of_driver() == driver, "an OpenCL object has leaked");
        if (position >= 0 && !struck_function()) {
            plan_fault(NULL, 0);
            return position;
        }
    }
}

int try_each_position(const char *title, const fault *kind, void (*scenario)(void))
{
    return try_all(title, kind, scenario, false);
}

int try_each_position_keeping(const char *title, const fault *kind, void (*scenario)(void))
{
    return try_all(title, kind, scenario, true);
}

pid_t start_child(void (*check)(void))
{
    const pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        check();
        _exit(EXIT_SUCCESS);
    }
    return child;
}

void assert_child_passes(pid_t child)
{
    int status = -1;
    /* Without a word, so that the child's own message stands. */
    if (waitpid(child, &status, 0) != child || status != 0)
        _exit(EXIT_FAILURE);
}
