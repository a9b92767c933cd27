/* Runs a scenario again and again, with a fault at each of its requests in turn. */
#ifndef FAULTS_TRIAL_H
#define FAULTS_TRIAL_H

#include "inject.h"
#include "tests/support.h"

/* The host's faults come first. */
enum { HOST_FAULTS = 2, ALL_FAULTS = 13 };
extern const fault faults[ALL_FAULTS];

/* Options that open a device without its self-tests. */
static const portile_device_options only_fma = {sizeof(portile_device_options), .kernels = "fma"};

/* Runs `scenario` with no fault, and then until the fault no longer strikes. Each run must give
 * back all that it took. Returns the number of faults that struck. */
int try_each_position(const char *title, const fault *kind, void (*scenario)(void));

/* The same, for a scenario that keeps things on a device that outlives it. */
int try_each_position_keeping(const char *title, const fault *kind, void (*scenario)(void));

/* A call that the fault may strike. If it fails, its status and message must suit the fault, and a
 * second try must work, or say that the device is lost. Once that is so, steps are skipped. */
#define STEP(call)                            \
    while (begin_step() && must_repeat(call)) \
    continue

/* A call that the fault spares. */
#define SET_UP(call) (enter_library(false), end_set_up(call))

/* Calls that return nothing, and run even after the device is lost. */
#define TEAR_DOWN(calls) (enter_library(true), (calls), leave_library())

/* In this run. */
bool has_any_step_failed(void);
bool was_lost(void);

/* The warnings that the library has logged in this run, one a line. */
const char *warnings(void);

/* Fails the test, naming the scenario and the fault. */
void require(bool holds, const char *what);

/* Runs `check` in a process of its own, as devices are listed only once in each. */
pid_t start_child(void (*check)(void));
void assert_child_passes(pid_t child);

bool begin_step(void);
bool must_repeat(portile_status status);
void end_set_up(portile_status status);

#endif
