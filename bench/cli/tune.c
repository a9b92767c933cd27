/* portile tune: searches each workload in turn, and saves the winners at the end. */
#include "bench/tune/store.h"
#include "bench/tune/summary.h"
#include "bench/tune/worker_pool.h"
#include "cl/gemm/tuning/file.h"
#include "cl/runtime/cache.h"
#include "commands.h"
#include "tune_options.h"

#include <stdio.h>
#include <stdlib.h>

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
        if (work_is_gemm(&one.task))
            chosen.cases[chosen.count++] = one;
        else if (run->options.wanted.pattern_count > 0)
            complain("%s is skipped: %s has no tiles", one.workload, operation_name(one.task.op));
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

int command_tune(int argc, char **argv)
{
    tune run = {0};
    const int ending = tune_options_read(argc, argv, &run.options);
    int status = ending == OPTION_BAD ? EXIT_USAGE : EXIT_OK;
    if (ending == OPTIONS_END) {
        worker_pool_open(&run.workers, run.options.device, &run.options.wanted,
                         (int)run.options.jobs);
        executor *where = &run.workers.as_executor;
        run.start = where->now(where);
        run.search = (tuner){.where = where,
                             .deadline = run.start + (double)run.options.seconds,
                             .globs = run.options.globs,
                             .glob_count = run.options.glob_count};
        status = tune_device(&run);
        worker_pool_close(&run.workers);
        free(run.search.changes);
    }
    tune_options_free(&run.options);
    return status;
}
