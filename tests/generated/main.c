/* generated DEVICE FIRST_SEED COUNT holds one random case for each seed to the sweep's f64
 * reference, on each unit of the device. */
#include "tests/sweep/draw.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sweep_text replay; /* how to run the current seed again */
static int64_t outcomes[SWEEP_SKIPPED + 1];
static bool is_verbose;

static void report(void *user, const sweep_event *event)
{
    (void)user;
    outcomes[event->outcome]++;
    if (event->outcome == SWEEP_FAILED)
        printf("FAILED [%s] %s\n%s", event->variant, event->detail, replay.text);
    else if (is_verbose)
        printf("ok [%s] %s\n", event->variant, event->detail);
    (void)fflush(stdout);
}

/* A sanitizer ends here too, given abort_on_error=1. */
static void name_the_seed(int signal_number)
{
    if (write(STDERR_FILENO, replay.text, strlen(replay.text)) < 0)
        _exit(EXIT_FAILURE);
    _exit(128 + signal_number);
}

/* Opening an OpenCL device compiles, so there it lasts for a family. */
static void open_for_seed(sweep_context *context, uint64_t seed)
{
    static const int thread_counts[] = {1, 2, 3, 5, 16};
    static const int64_t workspaces[] = {0, LEAST_WORKSPACE, 3 * LEAST_WORKSPACE + 4};
    if (context->device && !sweep_is_host(context) && seed % FAMILY_SEEDS != 0)
        return;
    const uint64_t turn = sweep_is_host(context) ? seed : seed / FAMILY_SEEDS / 2;
    context->gpu_configuration = sweep_compiles_slowly(context) && seed / FAMILY_SEEDS % 2;
    const int threads = thread_counts[turn % SWEEP_COUNT(thread_counts)];
    const int64_t workspace = workspaces[turn % SWEEP_COUNT(workspaces)];
    (void)snprintf(context->variant, sizeof context->variant,
                   "%s%s, %d threads, work space %" PRId64, context->unit,
                   context->gpu_configuration ? ", GPU configuration" : "", threads, workspace);
    portile_device_release(context->device);
    context->device = sweep_open(context, threads, workspace);
    if (!context->device || !sweep_find_tiles(context)) {
        sweep_report(context, "opening the device", false);
        exit(EXIT_FAILURE);
    }
}

static void run_seed(sweep_context *context, uint64_t seed)
{
    sweep_text name = {""};
    sweep_append(&name, "case %" PRIu64, seed);
    generator g = {context, seed, {seed}, 0, name.text, sweep_compiles_slowly(context), false};
    g.repeat = draw_chance(&g, 8);
    int64_t shares = op_group_at(0)->share;
    for (int i = 1; op_group_at(i); i++)
        shares += op_group_at(i)->share;
    int chosen = 0;
    for (int64_t left = draw_below(&g, shares); left >= op_group_at(chosen)->share; chosen++)
        left -= op_group_at(chosen)->share;
    op_group_at(chosen)->generate(&g);
}

static void run_unit(const char *program, const portile_device_info *info, const char *unit,
                     uint64_t first, uint64_t count)
{
    const sweep_request request = {.report = report};
    sweep_context context = {.request = &request, .kind = sweep_kind_of_unit(unit), .info = *info};
    (void)snprintf(context.unit, sizeof context.unit, "%s", unit);
    for (uint64_t seed = first; seed - first < count; seed++) {
        replay.text[0] = '\0';
        sweep_append(&replay, "Seed %" PRIu64 " failed. Replay it with: %s %s %" PRIu64 " 1\n",
                     seed, program, info->name, seed);
        open_for_seed(&context, seed);
        run_seed(&context, seed);
    }
    portile_device_release(context.device);
    replay.text[0] = '\0';
    printf("%s, %" PRIu64 " seeds from %" PRIu64 ", up to the unit %s: %" PRId64 " passed, %" PRId64
           " failed\n",
           info->name, count, first, unit, outcomes[SWEEP_PASSED], outcomes[SWEEP_FAILED]);
    (void)fflush(stdout);
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

int main(int argument_count, char **arguments)
{
    uint64_t first = 0;
    uint64_t count = 0;
    if (argument_count != 4 || !read_number(arguments[2], &first) ||
        !read_number(arguments[3], &count) || count == 0) {
        (void)fputs("usage: generated DEVICE FIRST_SEED COUNT\n", stderr);
        return 2;
    }
    is_verbose = count == 1;
    (void)setenv("PORTILE_TUNING_FILE", "", 1);
    portile_device *device = NULL;
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    if (portile_device_open(arguments[1], NULL, &device) != PORTILE_OK ||
        portile_device_get_info(device, &info) != PORTILE_OK) {
        (void)fprintf(stderr, "%s\n", portile_last_error());
        return 2;
    }
    portile_device_release(device);
    /* After the device has opened, as a driver's compiler may set handlers too. */
    (void)signal(SIGABRT, name_the_seed);

    char *rest = NULL;
    for (char *unit = strtok_r(info.units, " ", &rest); unit; unit = strtok_r(NULL, " ", &rest))
        run_unit(arguments[0], &info, unit, first, count);
    return outcomes[SWEEP_FAILED] > 0 || outcomes[SWEEP_PASSED] == 0;
}
