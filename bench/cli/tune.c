/* portile tune: searches each workload in turn, and saves the winners at the end. */
#include "bench/tune/store.h"
#include "bench/tune/summary.h"
#include "bench/tune/worker.h"
#include "bench/tune/worker_pool.h"
#include "cl/gemm/tuning/file.h"
#include "cl/runtime/cache.h"
#include "commands.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SECONDS = 600, MOST_SECONDS = 7 * 24 * 3600, MOST_DEFAULT_JOBS = 8 };

typedef struct tune_options {
    const char *device;
    selection wanted;
    word_list globs; /* over the candidates' names; none means all */
    int64_t seconds, jobs;
    bool dry_run, verbose;
} tune_options;

typedef struct tune {
    tune_options options;
    char path[PTL_CL_TUNING_PATH_SIZE];
    double start;
    worker_pool workers;
    device_facts device;
    tuner search;
} tune;

static bool open_device(tune *run)
{
    executor *where = run->search.where;
    reply *answer = must_allocate(1, sizeof *answer);
    where->ask(where, &(request){.asked = ASK_DEVICE}, run->search.deadline, answer);
    const bool is_open = answer->status == ANSWERED;
    if (answer->status == LATE)
        complain("the time ran out before the device was open; raise --time");
    else if (!is_open)
        complain("%s", answer->note);
    run->device = answer->device;
    /* Only the disk cache brings a kernel from one process to another. */
    if (is_open && !ptl_cl_cache_is_enabled(run->device.info.driver))
        where->batch = 1;
    free(answer);
    return is_open;
}

static bool find_usable_file(tune *run)
{
    if (ptl_cl_find_tuning_file(run->path))
        return store_is_usable(run->path);
    complain("there is nowhere to save: name a file in PORTILE_TUNING_FILE, or pass --dry-run");
    return false;
}

static case_list select_gemms(const tune *run)
{
    case_list chosen = select_cases(&run->options.wanted, &(target){.info = run->device.info});
    const size_t count = chosen.count;
    chosen.count = 0;
    for (size_t i = 0; i < count; i++) {
        const bench_case one = chosen.cases[i];
        if (one.task.op->is_gemm)
            chosen.cases[chosen.count++] = one;
        else if (run->options.wanted.pattern_count > 0)
            complain("%s is skipped: %s has no tiles", one.workload, one.task.op->name);
    }
    return chosen;
}

static void report_faults(const finding *one)
{
    for (const attempt *tried = one->attempts; tried < one->attempts + one->attempt_count; tried++)
        if (tried->status == FAULTY)
            complain("%s: %s is ruled out: %s", name_case(&one->subject).text,
                     name_choice(&tried->choice).text, tried->note);
}

/* False if every workload was skipped. */
static bool search_all(tune *run, const case_list *chosen)
{
    progress shown = progress_open(run->start, (double)run->options.seconds, chosen->count);
    finding *findings = must_allocate(chosen->count, sizeof *findings);
    size_t skipped = 0;
    size_t untried = 0;
    run->search.shown = &shown;
    for (size_t i = 0; i < chosen->count; i++) {
        progress_begin_workload(&shown, i, name_case(&chosen->cases[i]).text);
        findings[i] = search_workload(&run->search, &chosen->cases[i], chosen->count - i);
        progress_clear(&shown);
        report_faults(&findings[i]);
        if (run->options.verbose)
            print_attempts(&findings[i], &run->device);
        free(findings[i].attempts);
        skipped += findings[i].concluded == SKIPPED;
        untried += findings[i].candidates - findings[i].tried;
    }
    run->search.shown = NULL;
    print_findings(findings, chosen->count);
    if (untried > 0)
        printf(
            "%zu candidates were not tried. A higher --time, or fewer workloads, gets further.\n",
            untried);
    free(findings);
    return skipped < chosen->count;
}

static bool save(const tune *run)
{
    const size_t count = run->search.change_count;
    if (count == 0 || run->options.dry_run) {
        puts(count == 0 ? "Nothing changes, so nothing was saved."
                        : "Nothing was saved: --dry-run.");
        return true;
    }
    if (!store_save(run->path, run->device.line, run->search.changes, count))
        return false;
    printf("Saved %zu change%s in %s.\n", count, count == 1 ? "" : "s", run->path);
    return true;
}

static int tune_device(tune *run)
{
    if (!open_device(run))
        return EXIT_USAGE;
    const portile_device_info *info = &run->device.info;
    if (target_is_host(&(target){.info = *info})) {
        puts("cpu has nothing to tune: it takes its blocks from the sizes of its caches.\n"
             "To tune an OpenCL device, name it with --device; 'portile devices' lists them.");
        return EXIT_OK;
    }
    if (!run->options.dry_run && !find_usable_file(run))
        return EXIT_USAGE;
    const case_list chosen = select_gemms(run);
    bool is_done = false;
    if (chosen.count > 0) {
        fprintf(stderr, "Tuning %s (%s) for at most %lld s\n", info->name, info->description,
                (long long)run->options.seconds);
        if (run->options.verbose)
            printf("%s\n\n", run->device.line);
        is_done = search_all(run, &chosen) && save(run);
    }
    free(chosen.cases);
    if (run->search.saw_fault)
        return EXIT_WRONG;
    return is_done ? EXIT_OK : EXIT_USAGE;
}

static int tune_with_workers(tune *run)
{
    const tune_options *options = &run->options;
    worker_pool_open(&run->workers, options->device, &options->wanted, (int)options->jobs);
    run_if_child(worker_serve, &run->workers.brief);
    executor *where = &run->workers.as_executor;
    run->start = where->now();
    run->search = (tuner){.where = where,
                          .deadline = run->start + (double)options->seconds,
                          .globs = options->globs.words,
                          .glob_count = options->globs.count};
    const int status = tune_device(run);
    worker_pool_close(&run->workers);
    free(run->search.changes);
    return status;
}

/* ---- Options ---- */

#define XDG_FILE                                                         \
    "portile/tuning.txt in $XDG_DATA_HOME or\n~/.local/share. An empty " \
    "$PORTILE_TUNING_FILE switches tuning off.\n"
#define USUAL_FILE PTL_BY_SYSTEM(XDG_FILE, XDG_FILE, "%LOCALAPPDATA%\\portile\\tuning.txt.\n")

static const char help[] =
    "Usage: portile tune [OPTION]...\n\n"
    "Searches for tiles that beat the library's own on an OpenCL device, checks them against f64,\n"
    "and saves them where the library finds them.\n\n"
    "  --device NAME    default: the library's choice\n"
    "  --workload NAME  as for 'portile bench', such as gemm-f16-4096x11008x4096; may be repeated\n"
    "  --precision P    only default, ieee or tf32, for products of f32\n"
    "  --time SECONDS   stop after this long, compiling included (default: 600)\n"
    "  --jobs N         processes that compile (default: one for each CPU, up to 8)\n"
    "  --tiles GLOB     only candidates whose name matches, as 'mma 128x*'; may be repeated\n"
    "  --dry-run        save nothing\n"
    "  --verbose        list every candidate's time\n\n"
    "The file is $PORTILE_TUNING_FILE, else " USUAL_FILE;

static bool read_number(const char *option, const char *value, int limit, int64_t *number)
{
    const char *rest = value;
    if (read_count(&rest, limit, number) && !*rest)
        return true;
    complain("%s takes a whole number from 1 to %d, not '%s'", option, limit, value);
    return false;
}

static bool read_seconds(const char *value, void *seconds)
{
    return read_number("--time", value, MOST_SECONDS, seconds);
}

static bool read_jobs(const char *value, void *jobs)
{
    return read_number("--jobs", value, MAX_WORKERS, jobs);
}

static bool read_device(const char *name, void *into)
{
    const char **device = into;
    if (*device) {
        complain("one run tunes one device, so '%s' needs a run of its own", name);
        return false;
    }
    *device = name;
    return true;
}

int command_tune(int argc, char **argv)
{
    tune run = {.options = {.seconds = DEFAULT_SECONDS,
                            .jobs = ptl_min(ptl_allowed_cpus(), MOST_DEFAULT_JOBS)}};
    tune_options *options = &run.options;
    const cli_option known[] = {
        {"device", .read = read_device, .into = &options->device},
        {"workload", .read = selection_read_workload, .into = &options->wanted},
        {"precision", .read = selection_read_precision, .into = &options->wanted},
        {"time", .read = read_seconds, .into = &options->seconds},
        {"jobs", .read = read_jobs, .into = &options->jobs},
        {"tiles", .list = &options->globs},
        {"dry-run", .flag = &options->dry_run},
        {"verbose", .flag = &options->verbose},
        {0}};
    int status = read_options(argc, argv, help, known, NULL);
    if (status == OPTIONS_READ)
        status = selection_is_valid(&options->wanted) ? tune_with_workers(&run) : EXIT_USAGE;
    free(options->wanted.patterns);
    free(options->globs.words);
    return status;
}
