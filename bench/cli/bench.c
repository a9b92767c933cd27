/* portile bench: chooses the devices, runs their cases and prints the results. */
#include "bench/harness/output/output.h"
#include "bench/harness/run.h"
#include "bench/peers/clblast_tuning.h"
#include "bench/system/system.h"
#include "cl/gemm/tuning/file.h"
#include "cli.h"
#include "commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct bench_options {
    word_list devices, clblast_files;
    selection wanted;
    const char *output;
    const char *compare;
    bool json, list, no_peers;
} bench_options;

/* A device to run on, not yet opened. */
typedef struct candidate {
    portile_device_info info;
    const device_record *stored; /* with --compare, the device that it repeats, if any */
} candidate;

typedef struct benchmark {
    bench_options options;
    candidate *candidates;
    size_t candidate_count;
    results stored, fresh;
} benchmark;

static void print_warning(void *user, portile_log_level level, const char *message)
{
    (void)user;
    if (level == PORTILE_LOG_WARNING)
        complain("warning: %s", message);
}

static int list_workloads(const bench_options *options)
{
    target where = {0};
    if (options->json && options->devices.count > 0 &&
        !target_open(options->devices.words[0], &where)) {
        complain("%s", portile_last_error());
        return EXIT_USAGE;
    }
    selection once = options->wanted;
    once.has_precision = true;
    const case_list list = select_cases(&once, where.device ? &where : NULL);
    portile_device_release(where.device);
    if (options->json)
        write_json_list(stdout, &list);
    for (size_t i = 0; !options->json && i < list.count; i++) {
        const work *task = &list.cases[i].task;
        op_pattern blocks = work_pattern(task);
        char shape[128];
        work_describe(task, &blocks, shape, sizeof shape);
        printf("%-31s %-25s %-5s %s\n", list.cases[i].workload, task->op->name,
               portile_dtype_name(task->dtype), shape);
        op_pattern_free(&blocks);
    }
    free(list.cases);
    return EXIT_OK;
}

/* ---- The output file ---- */

static FILE *create_output(const char *path)
{
    const int created = ptl_create_file(path);
    FILE *file = created < 0 ? NULL : fdopen(created, "wb");
    if (!file && errno == EEXIST)
        complain("%s exists, and --output never overwrites a file", path);
    else if (!file)
        complain("can't create %s: %s", path, strerror(errno));
    return file;
}

/* Finds a bad path before the run rather than after it, and leaves nothing if the run is cut. */
static bool can_create_output(const char *path)
{
    FILE *file = create_output(path);
    if (!file)
        return false;
    fclose(file);
    remove(path);
    return true;
}

static bool write_output(const char *path, const results *all)
{
    FILE *file = create_output(path);
    if (!file)
        return false;
    write_json(file, all);
    const bool failed = ferror(file);
    if (fclose(file) == 0 && !failed)
        return true;
    complain("can't write %s: %s", path, strerror(errno));
    remove(path);
    return false;
}

/* ---- Devices ---- */

static void add_candidate(benchmark *run, const portile_device_info *info)
{
    for (size_t i = 0; i < run->candidate_count; i++)
        if (strcmp(run->candidates[i].info.name, info->name) == 0)
            return;
    run->candidates = must_grow(run->candidates, run->candidate_count, sizeof(candidate));
    run->candidates[run->candidate_count++].info = *info;
}

static bool find_candidates(benchmark *run)
{
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    for (size_t i = 0; i < run->options.devices.count; i++) {
        if (!target_describe(run->options.devices.words[i], &info))
            return false;
        add_candidate(run, &info);
    }
    int count = 0;
    if (run->options.devices.count == 0 && portile_device_count(&count) != PORTILE_OK)
        return false;
    for (int i = 0; i < count; i++) {
        if (portile_device_describe(i, &info) != PORTILE_OK)
            return false;
        add_candidate(run, &info);
    }
    return true;
}

typedef enum likeness { SAME_HARDWARE, SAME_KIND, ANY_DEVICE } likeness;

static bool is_like(const device_record *stored, const portile_device_info *info, likeness level)
{
    const bool same_kind = strcmp(stored->kind, target_kind_name(info)) == 0 &&
                           (strcmp(stored->name, "cpu") == 0) == (strcmp(info->name, "cpu") == 0);
    if (level == SAME_HARDWARE)
        return same_kind && strcmp(stored->description, info->description) == 0;
    return same_kind || level == ANY_DEVICE;
}

static bool is_paired(const benchmark *run, const device_record *stored)
{
    for (size_t i = 0; i < run->candidate_count; i++)
        if (run->candidates[i].stored == stored)
            return true;
    return false;
}

static void pair_at_level(benchmark *run, likeness level)
{
    for (size_t s = 0; s < run->stored.device_count; s++) {
        const device_record *stored = &run->stored.devices[s];
        for (size_t i = 0; i < run->candidate_count && !is_paired(run, stored); i++)
            if (!run->candidates[i].stored && is_like(stored, &run->candidates[i].info, level))
                run->candidates[i].stored = stored;
    }
}

/* A stored GPU is never repeated on a CPU unasked: its sizes would take hours there. */
static bool pair_devices(benchmark *run)
{
    pair_at_level(run, SAME_HARDWARE);
    pair_at_level(run, SAME_KIND);
    if (run->options.devices.count > 0 && run->stored.device_count == 1)
        pair_at_level(run, ANY_DEVICE);

    size_t cases = 0;
    bool any_paired = false;
    for (size_t s = 0; s < run->stored.device_count; s++) {
        const device_record *stored = &run->stored.devices[s];
        if (!is_paired(run, stored)) {
            complain("skipping the stored %s (%s): no device like it is %s", stored->name,
                     stored->description, run->options.devices.count > 0 ? "selected" : "here");
            continue;
        }
        const case_list list =
            select_stored_cases(&run->options.wanted, &run->stored, stored->name);
        cases += list.count;
        any_paired = true;
        free(list.cases);
    }
    if (!any_paired)
        complain("no device matches %s; choose one with --device", run->options.compare);
    else if (cases == 0)
        complain("%s has no timed workload that is selected and known", run->options.compare);
    return cases > 0;
}

/* ---- CLBlast's tuning ---- */

static bool has_device_for(const benchmark *run, const clblast_file *file)
{
    for (size_t i = 0; i < run->candidate_count; i++)
        if (clblast_file_is_for(file, &run->candidates[i].info))
            return true;
    complain("%s was tuned on \"%s\", and no such OpenCL device is %s; see 'portile devices'",
             file->path, file->device, run->options.devices.count > 0 ? "selected" : "here");
    return false;
}

static bool tune_clblast(const benchmark *run)
{
    const word_list *patterns = &run->options.clblast_files;
    if (patterns->count == 0)
        return true;
    word_list paths = {0};
    for (size_t i = 0; i < patterns->count; i++)
        add_matching_paths(patterns->words[i], &paths);
    clblast_file *files = must_allocate(paths.count, sizeof *files);
    bool is_well = true;
    for (size_t i = 0; is_well && i < paths.count; i++)
        is_well = read_clblast_file(paths.words[i], &files[i]) && has_device_for(run, &files[i]);
    for (size_t i = 0; is_well && i < run->candidate_count; i++) {
        target where;
        /* The run itself reports a device that doesn't open. */
        if (!target_open(run->candidates[i].info.name, &where))
            continue;
        is_well = clblast_tune(&where, files, paths.count);
        portile_device_release(where.device);
    }
    free(files);
    for (size_t i = 0; i < paths.count; i++)
        free((char *)paths.words[i]);
    free(paths.words);
    return is_well;
}

/* ---- The run ---- */

static void announce(const target *where, const case_list *list)
{
    size_t small = 0;
    for (size_t i = 0; i < list->count; i++)
        small += list->cases[i].is_small;
    fprintf(stderr, "Timing %s (%s)\n", where->info.name, where->info.description);
    if (small > 0)
        fprintf(stderr, "Using smaller sizes for %zu of %zu workloads; --size full doesn't.\n",
                small, list->count);
    if (list->left_out[0])
        fprintf(stderr, "Skipping, as this device runs on the CPU:%s\n", list->left_out);
}

static void announce_tuning(const target *where)
{
    const size_t count = target_count_tuned(where);
    char path[PTL_CL_TUNING_PATH_SIZE];
    if (count > 0 && ptl_cl_find_tuning_file(path))
        fprintf(stderr, "Using %zu tuned choice%s from %s; such kernels are marked 'tuned'.\n",
                count, count == 1 ? "" : "s", path);
}

static void run_device(benchmark *run, const candidate *chosen)
{
    const selection *wanted = &run->options.wanted;
    const target listed = {NULL, chosen->info};
    const case_list list = chosen->stored
                               ? select_stored_cases(wanted, &run->stored, chosen->stored->name)
                               : select_cases(wanted, &listed);
    announce(&listed, &list);
    target where;
    if (target_open(chosen->info.name, &where)) {
        announce_tuning(&where);
        run_cases(&where, &list, !run->options.no_peers, &run->fresh);
        portile_device_release(where.device);
    } else {
        char reason[NOTE_SIZE];
        SET_TEXT(reason, "%s", portile_last_error());
        complain("skipping %s: %s", chosen->info.name, reason);
        skip_cases(&listed, &list, reason, &run->fresh);
    }
    free(list.cases);
}

static void print_results(const benchmark *run)
{
    if (run->options.json)
        write_json(stdout, &run->fresh);
    else
        print_table(stdout, &run->fresh);
    /* Each paired candidate left one record, in order. */
    const device_record *fresh = run->fresh.devices;
    for (size_t i = 0; i < run->candidate_count; i++)
        if (run->candidates[i].stored)
            print_comparison(run->options.json ? stderr : stdout, &run->stored, &run->fresh,
                             (pairing){run->candidates[i].stored, fresh++}, &run->options.wanted);
    print_set_summaries(run->options.json ? stderr : stdout, &run->fresh);
    fflush(stdout);
}

static int judge_results(const results *all)
{
    bool any_timed = false;
    int status = EXIT_OK;
    for (size_t i = 0; i < all->row_count; i++) {
        const result *row = &all->rows[i];
        any_timed = any_timed || result_is_timed(row);
        if (result_is_ours(row) &&
            (row->status == OUTCOME_WRONG || row->status == OUTCOME_FAILED)) {
            complain("%s on %s: %s: %s", row->workload, row->device, outcome_name(row->status),
                     row->note);
            status = EXIT_WRONG;
        }
    }
    if (status == EXIT_OK && !any_timed) {
        complain("every workload was skipped");
        status = EXIT_USAGE;
    }
    return status;
}

static int run_benchmark(benchmark *run)
{
    const bench_options *options = &run->options;
    if ((options->compare && !read_json(options->compare, &run->stored)) ||
        (options->output && !can_create_output(options->output)))
        return EXIT_USAGE;
    portile_set_log(print_warning, NULL);
    if (!find_candidates(run)) {
        complain("%s", portile_last_error());
        return EXIT_USAGE;
    }
    if ((options->compare && !pair_devices(run)) || !tune_clblast(run))
        return EXIT_USAGE;

    machine_describe(&run->fresh.host);
    for (size_t i = 0; i < run->candidate_count; i++)
        if (!options->compare || run->candidates[i].stored)
            run_device(run, &run->candidates[i]);

    const bool saved = !options->output || write_output(options->output, &run->fresh);
    print_results(run);
    if ((options->output || options->json) && run->fresh.row_count > MOST_ROWS)
        complain("the JSON has %zu results, and report and --compare read at most %d; split the "
                 "workloads over several runs",
                 run->fresh.row_count, MOST_ROWS);
    const int status = judge_results(&run->fresh);
    return status == EXIT_OK && !saved ? EXIT_USAGE : status;
}

/* ---- Options ---- */

static const char help[] =
    "Usage: portile bench [OPTION]...\n\n"
    "Times each workload on each device, beside CLBlast, a CBLAS and cuBLAS where they are\n"
    "installed, and checks every timed result against f64.\n\n"
    "  --device NAME    only this device; may be repeated\n"
    "  --workload NAME  only this workload; may be repeated. A name from --list, a quoted glob,\n"
    "                   or one of any size, with f32, f16 or bf16: gemm-TYPE-N, gemm-TYPE-MxNxK,\n"
    "                   linear-TYPE-MxNxK, or OP-TYPE-MxN for softmax, softmax-backward, mul,\n"
    "                   rms-norm, layer-norm or take.\n"
    "                   A listed name with -x10 after it has ten times the work. 'model-*' and\n"
    "                   'random-*' add sets of 16-bit GEMMs, from real models and at random\n"
    "  --list           list the workloads instead of running them. With --json, list each\n"
    "                   one's tensors too, at the size that the first --device would run\n"
    "  --size SIZE      full, small or auto (the default), which gives devices that run on the\n"
    "                   CPU fewer and smaller workloads, except those named exactly\n"
    "  --precision P    default, ieee or tf32, for products of f32\n"
    "  --no-peers       time Portile alone\n"
    "  --clblast-tuning FILE\n"
    "                   tune CLBlast with a JSON file from its own tuners, or with a quoted glob\n"
    "                   of them; may be repeated\n"
    "  --json           print JSON in place of the table\n"
    "  --output FILE    also write the JSON to FILE, which must not exist\n"
    "  --compare FILE   run FILE's workloads again, and show stored against fresh times\n";

static bool are_consistent(const bench_options *options)
{
    if (options->compare && (options->wanted.size != SIZE_AUTO || options->wanted.has_precision)) {
        complain("--compare takes sizes and precisions from its file; drop --size and --precision");
        return false;
    }
    if (options->no_peers && options->clblast_files.count > 0) {
        complain("--no-peers leaves CLBlast out, so it can't go with --clblast-tuning");
        return false;
    }
    if (options->list && (options->output || options->compare)) {
        complain("--list runs nothing, so it can't go with --output or --compare");
        return false;
    }
    /* With --compare, a glob may be meant for custom workloads in the file. */
    return options->compare || selection_is_valid(&options->wanted);
}

int command_bench(int argc, char **argv)
{
    benchmark run = {0};
    bench_options *options = &run.options;
    const cli_option known[] = {
        {"device", .list = &options->devices},
        {"workload", .read = selection_read_workload, .into = &options->wanted},
        {"list", .flag = &options->list},
        {"size", .read = selection_read_size, .into = &options->wanted},
        {"precision", .read = selection_read_precision, .into = &options->wanted},
        {"no-peers", .flag = &options->no_peers},
        {"clblast-tuning", .list = &options->clblast_files},
        {"json", .flag = &options->json},
        {"output", .text = &options->output},
        {"compare", .text = &options->compare},
        {0}};
    int status = read_options(argc, argv, help, known, NULL);
    if (status == OPTIONS_READ && !are_consistent(options))
        status = EXIT_USAGE;
    else if (status == OPTIONS_READ)
        status = options->list ? list_workloads(options) : run_benchmark(&run);
    free(options->devices.words);
    free(options->clblast_files.words);
    free(options->wanted.patterns);
    free(run.candidates);
    results_free(&run.stored);
    results_free(&run.fresh);
    return status;
}
