/* portile check: the correctness sweep, divided over child processes.
 *
 * A child forked after OpenCL has started hangs in it, so this process never touches a device.
 * Even the list of devices comes from a child. */
#include "bench/harness/target.h"
#include "bench/system/system.h"
#include "cli.h"
#include "commands.h"
#include "tests/sweep/sweep.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_DEFAULT_JOBS = 16, MAX_JOBS = 256, SECONDS_BETWEEN_PROGRESS = 5 };

typedef struct check_options {
    word_list devices;
    const char *group;
    int64_t jobs, max_work;
    bool verbose;
} check_options;

/* What a child is to do. With no device, it lists them. */
typedef struct assignment {
    char device[128];
    int part, parts;
} assignment;

typedef struct message {
    enum { MESSAGE_DEVICE, MESSAGE_NO_DEVICE, MESSAGE_CASE, MESSAGE_WARNING, MESSAGE_DONE } kind;
    sweep_outcome outcome;
    char subject[128]; /* a device's name, or a case's variant */
    char group[64];
    char text[1024];
} message;

typedef struct tally {
    char device[32];
    char variant[128];
    long counts[3]; /* by sweep_outcome */
} tally;

typedef struct check {
    check_options options;
    message *devices;
    size_t device_count;
    bool device_missing;
    const char *device; /* the one being checked */
    tally *tallies;
    size_t tally_count;
    long totals[3];
    message *shown_warnings;
    size_t shown_warning_count;
    time_t last_progress;
} check;

/* ---- In a child ---- */

static void send_message(const channel *parent, const message *sent)
{
    if (!channel_send(*parent, sent, sizeof *sent))
        _Exit(EXIT_WRONG);
}

static void send_case(void *user, const sweep_event *event)
{
    message sent = {.kind = MESSAGE_CASE, .outcome = event->outcome};
    SET_TEXT(sent.subject, "%s", event->variant);
    SET_TEXT(sent.group, "%s", event->group);
    SET_TEXT(sent.text, "%s", event->detail);
    send_message(user, &sent);
}

static void send_warning(void *user, portile_log_level level, const char *text)
{
    message sent = {.kind = MESSAGE_WARNING};
    SET_TEXT(sent.text, "%s", text);
    if (level == PORTILE_LOG_WARNING)
        send_message(user, &sent);
}

static void send_device(const channel *parent, bool is_found, const portile_device_info *info)
{
    message sent = {.kind = is_found ? MESSAGE_DEVICE : MESSAGE_NO_DEVICE};
    SET_TEXT(sent.subject, "%s", info->name);
    SET_TEXT(sent.text, "%s", is_found ? info->description : portile_last_error());
    send_message(parent, &sent);
}

static void list_devices(const word_list *named, channel *parent)
{
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    portile_set_log(send_warning, parent);
    for (size_t i = 0; i < named->count; i++)
        send_device(parent, target_describe(named->words[i], &info), &info);
    int count = 0;
    if (named->count == 0 && portile_device_count(&count) != PORTILE_OK)
        send_device(parent, false, &info);
    for (int i = 0; i < count; i++)
        send_device(parent, portile_device_describe(i, &info) == PORTILE_OK, &info);
}

static void sweep_part(const check_options *options, const assignment *given, channel *parent)
{
    const sweep_request request = {.device = given->device,
                                   .group = options->group,
                                   .part = given->part,
                                   .parts = given->parts,
                                   .max_work = options->max_work,
                                   .report = send_case,
                                   .user = parent};
    portile_set_log(send_warning, parent);
    if (sweep_run(&request) != PORTILE_OK)
        send_case(parent,
                  &(sweep_event){"(opening)", "device", SWEEP_FAILED, portile_last_error()});
}

static void serve_parent(channel parent, const void *context)
{
    const check_options *options = context;
    assignment given;
    if (!channel_receive(parent, &given, sizeof given))
        return;
    if (*given.device)
        sweep_part(options, &given, &parent);
    else
        list_devices(&options->devices, &parent);
    send_message(&parent, &(message){.kind = MESSAGE_DONE});
}

/* ---- In the parent ---- */

static tally *find_tally(check *run, const char *variant)
{
    for (size_t i = 0; i < run->tally_count; i++) {
        tally *known = &run->tallies[i];
        if (strcmp(known->device, run->device) == 0 && strcmp(known->variant, variant) == 0)
            return known;
    }
    run->tallies = must_grow(run->tallies, run->tally_count, sizeof(tally));
    tally *added = &run->tallies[run->tally_count++];
    SET_TEXT(added->device, "%s", run->device);
    SET_TEXT(added->variant, "%s", variant);
    return added;
}

static void count_case(check *run, const sweep_event *event)
{
    static const char *const labels[] = {
        [SWEEP_PASSED] = "ok  ", [SWEEP_FAILED] = "FAIL", [SWEEP_SKIPPED] = "skip"};
    find_tally(run, event->variant)->counts[event->outcome]++;
    run->totals[event->outcome]++;
    if (event->outcome != SWEEP_PASSED || run->options.verbose) {
        printf("%s %s [%s] %s: %s\n", labels[event->outcome], run->device, event->variant,
               event->group, event->detail);
        fflush(stdout);
    }
    if (time(NULL) - run->last_progress >= SECONDS_BETWEEN_PROGRESS) {
        run->last_progress = time(NULL);
        fprintf(stderr, "  %ld passed and %ld failed so far; at %s, %s\n",
                run->totals[SWEEP_PASSED], run->totals[SWEEP_FAILED], event->variant, event->group);
    }
}

/* Appends `item` unless the list has one like it, and says whether it did. */
static bool add_if_new(message **list, size_t *count, const message *item)
{
    for (size_t i = 0; i < *count; i++)
        if (strcmp((*list)[i].subject, item->subject) == 0 &&
            strcmp((*list)[i].text, item->text) == 0)
            return false;
    *list = must_grow(*list, *count, sizeof(message));
    (*list)[(*count)++] = *item;
    return true;
}

static void receive(check *run, const message *got)
{
    if (got->kind == MESSAGE_CASE) {
        count_case(run, &(sweep_event){got->subject, got->group, got->outcome, got->text});
    } else if (got->kind == MESSAGE_DEVICE) {
        add_if_new(&run->devices, &run->device_count, got);
    } else if (got->kind == MESSAGE_NO_DEVICE) {
        complain("%s", got->text);
        run->device_missing = true;
    } else if (got->kind == MESSAGE_WARNING &&
               add_if_new(&run->shown_warnings, &run->shown_warning_count, got)) {
        complain("warning: %s", got->text);
    }
}

static void count_process_failure(check *run, const char *detail)
{
    count_case(run, &(sweep_event){"(processes)", "process", SWEEP_FAILED, detail});
}

/* `last` is the child's last message, which says how far it got. */
static void collect_child(check *run, child *one, const message *last)
{
    char ending[ENDING_SIZE];
    if (child_finish(one, ending) && last->kind == MESSAGE_DONE)
        return;
    char detail[sizeof(message)];
    if (last->kind == MESSAGE_CASE)
        SET_TEXT(detail, "a child %s; its last finished case was [%s] %s: %s", ending,
                 last->subject, last->group, last->text);
    else
        SET_TEXT(detail, "a child %s", ending);
    count_process_failure(run, detail);
}

static void run_children(check *run, const char *device, int count)
{
    child children[MAX_JOBS];
    int started = 0;
    for (; started < count; started++) {
        if (!child_start(&children[started], serve_parent, &run->options)) {
            count_process_failure(run, strerror(errno));
            break;
        }
        assignment given = {.part = started, .parts = count};
        SET_TEXT(given.device, "%s", device);
        /* If the child is gone, collecting says so. */
        (void)channel_send(children[started].link, &given, sizeof given);
    }
    message *last = must_allocate((size_t)count, sizeof(message));
    for (int running = started; running > 0;) {
        const int ready = child_await(children, started, INFINITY);
        must_have_memory(ready >= 0);
        message got;
        if (channel_receive(children[ready].link, &got, sizeof got)) {
            last[ready] = got;
            receive(run, &got);
        } else {
            collect_child(run, &children[ready], &last[ready]);
            running--;
        }
    }
    free(last);
}

static void print_summary(const check *run)
{
    printf("\n%-10s %-44s %7s %7s %7s\n", "device", "variant", "passed", "failed", "skipped");
    for (size_t i = 0; i < run->tally_count; i++) {
        const tally *line = &run->tallies[i];
        printf("%-10s %-44s %7ld %7ld %7ld\n", line->device, line->variant,
               line->counts[SWEEP_PASSED], line->counts[SWEEP_FAILED], line->counts[SWEEP_SKIPPED]);
    }
    printf("%ld passed, %ld failed, %ld skipped\n", run->totals[SWEEP_PASSED],
           run->totals[SWEEP_FAILED], run->totals[SWEEP_SKIPPED]);
}

static int check_devices(check *run)
{
    run_if_child(serve_parent, &run->options);
    run->device = "(listing)";
    run_children(run, "", 1);
    if (run->device_missing)
        return EXIT_USAGE;
    for (size_t i = 0; i < run->device_count; i++) {
        run->device = run->devices[i].subject;
        run->last_progress = time(NULL);
        fprintf(stderr, "Checking %s (%s) with --jobs %d\n", run->device, run->devices[i].text,
                (int)run->options.jobs);
        run_children(run, run->device, (int)run->options.jobs);
    }
    print_summary(run);
    return run->totals[SWEEP_FAILED] > 0 ? EXIT_WRONG : EXIT_OK;
}

/* ---- Options ---- */

static const char help[] =
    "Usage: portile check [OPTION]...\n\n"
    "Holds every operation to an f64 reference, on each unit of each device.\n\n"
    "  --device NAME  only this device; may be repeated\n"
    "  --group NAME   only this group of cases\n"
    "  --jobs N       processes that share the work (default: one for each CPU, up to 16)\n"
    "  --max-work N   skip cases of more than about N multiply-adds, as on an emulator\n"
    "  --verbose      list passed cases too, not only failed and skipped ones\n";

static void print_groups(void)
{
    fputs("\nGroups:", stdout);
    for (int i = 0; sweep_group_name(i); i++)
        printf(" %s", sweep_group_name(i));
    putchar('\n');
}

static bool read_group(const char *name, void *group)
{
    *(const char **)group = name;
    for (int i = 0; sweep_group_name(i); i++)
        if (strcmp(sweep_group_name(i), name) == 0)
            return true;
    complain("there is no group '%s'; 'portile check --help' lists them", name);
    return false;
}

static bool read_jobs(const char *text, void *jobs)
{
    const char *rest = text;
    if (read_count(&rest, MAX_JOBS, jobs) && !*rest)
        return true;
    complain("--jobs takes a number from 1 to %d, not '%s'", MAX_JOBS, text);
    return false;
}

static bool read_max_work(const char *text, void *max_work)
{
    const char *rest = text;
    if (read_count(&rest, INT64_C(1) << 50, max_work) && !*rest)
        return true;
    complain("--max-work takes a positive whole number, not '%s'", text);
    return false;
}

int command_check(int argc, char **argv)
{
    const int cpus = ptl_allowed_cpus();
    check run = {.options.jobs = cpus < MAX_DEFAULT_JOBS ? cpus : MAX_DEFAULT_JOBS};
    const cli_option known[] = {{"device", .list = &run.options.devices},
                                {"group", .read = read_group, .into = &run.options.group},
                                {"jobs", .read = read_jobs, .into = &run.options.jobs},
                                {"verbose", .flag = &run.options.verbose},
                                {"max-work", .read = read_max_work, .into = &run.options.max_work},
                                {0}};
    int status = read_options(argc, argv, help, known, NULL);
    if (status == EXIT_OK)
        print_groups();
    else if (status == OPTIONS_READ)
        status = check_devices(&run);
    free(run.options.devices.words);
    free(run.devices);
    free(run.tallies);
    free(run.shown_warnings);
    return status;
}
