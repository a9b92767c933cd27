/* sweep_tiles: the tile search, for whoever edits the tables in cl/units.c. */
#include "options.h"
#include "search.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct trial {
    tile_name name;
    result row;
} trial;

typedef struct sweep {
    sweep_options options;
    target where;
    int64_t dealt; /* kernels so far, in all workloads, for --part */
    int status;
} sweep;

static void worsen(sweep *run, int status)
{
    if (run->status != EXIT_WRONG)
        run->status = status;
}

static bool is_selected(const sweep_options *options, const char *name)
{
    for (size_t i = 0; i < options->glob_count; i++)
        if (fnmatch(options->globs[i], name, 0) == 0)
            return true;
    return options->glob_count == 0;
}

static double sort_key(const trial *one)
{
    return one->row.status == OUTCOME_OK ? one->row.ms : INFINITY;
}

static int compare_trials(const void *left, const void *right)
{
    return (sort_key(left) > sort_key(right)) - (sort_key(left) < sort_key(right));
}

static void print_trial(const sweep *run, const trial *one, double own_ms)
{
    const result *row = &one->row;
    if (row->status != OUTCOME_OK) {
        printf("  %-52s %s: %s\n", one->name.text, outcome_name(row->status), row->note);
        return;
    }
    const double cycles = row->ms * 1e3 * (double)run->options.mhz;
    printf("  %-52s %9.4g %7.1f %6.2fx %8.1e  %s\n", one->name.text, row->ms,
           row->flops / 2 / cycles / (double)run->where.info.compute_units, own_ms / row->ms,
           row->rel_error, row->kernel);
}

/* The library's own choice comes first in `trials`. */
static void print_trials(const sweep *run, const contest *entered, const pattern *blocks,
                         trial *trials, size_t count)
{
    const work *task = &entered->task;
    char shape[128];
    work_describe(task, blocks, shape, sizeof shape);
    printf("\n%s: %s %s %s, %s\n", entered->workload, operation_name(task->op),
           portile_dtype_name(task->dtype), precision_name(task->precision), shape);
    printf("  %-52s %9s %7s %7s %8s  %s\n", "tile", "time, ms", "rate", "gain", "error", "kernel");
    const double own_ms = trials[0].row.ms;
    qsort(trials, count, sizeof *trials, compare_trials);
    for (size_t i = 0; i < count; i++)
        print_trial(run, &trials[i], own_ms);
    fflush(stdout);
}

/* The name goes out first, to show which kernel it was if one hangs. */
static trial try_tile(sweep *run, tile_search *search, tile_name name, const ptl_forced *forced)
{
    fprintf(stderr, "  %s:", name.text);
    const trial done = {name, run->options.parts ? search_compile(search, forced)
                                                 : search_measure(search, forced)};
    const outcome status = done.row.status;
    if (status == OUTCOME_OK && !run->options.parts)
        fprintf(stderr, " %.4g ms\n", done.row.ms);
    else if (status == OUTCOME_OK)
        fputs(" compiled\n", stderr);
    else
        fprintf(stderr, " %s, %s\n", outcome_name(status), done.row.note);
    if (status == OUTCOME_WRONG)
        worsen(run, EXIT_WRONG);
    return done;
}

static bool is_our_turn(sweep *run)
{
    return !run->options.parts || run->dealt++ % run->options.parts == run->options.part - 1;
}

static bool is_lost(const sweep *run)
{
    return portile_device_wait(run->where.device) != PORTILE_OK;
}

static void try_candidates(sweep *run, const contest *entered, tile_search *search)
{
    trial *trials = must_allocate(search->candidates.count + 1, sizeof *trials);
    size_t count = 0;
    if (is_our_turn(run)) {
        trials[count] =
            try_tile(run, search, (tile_name){"the library's choice"}, &(ptl_forced){0});
        if (trials[count++].row.status == OUTCOME_FAILED)
            worsen(run, EXIT_WRONG);
    }
    for (size_t i = 0; i < search->candidates.count && !is_lost(run); i++) {
        const ptl_forced forced = {.tile = search->candidates.tiles[i],
                                   .splits = (int)run->options.splits};
        const tile_name name = name_tile(&forced.tile);
        if (!is_selected(&run->options, name.text) || !is_our_turn(run))
            continue;
        trials[count] = try_tile(run, search, name, &forced);
        count += trials[count].row.status != OUTCOME_REFUSED;
    }
    if (!run->options.parts)
        print_trials(run, entered, &search->blocks, trials, count);
    free(trials);
}

static void sweep_workload(sweep *run, const contest *entered)
{
    tile_search search;
    if (search_open(&search, &run->where, &entered->task) == OUTCOME_OK) {
        fprintf(stderr, "%s\n", entered->workload);
        try_candidates(run, entered, &search);
    } else {
        complain("can't sweep %s: %s", entered->workload, search.portile.note);
        worsen(run, EXIT_USAGE);
    }
    search_close(&search);
}

static void sweep_device(sweep *run)
{
    const portile_device_info *info = &run->where.info;
    cl_uint mhz;
    if (!run->options.mhz &&
        target_query(&run->where, CL_DEVICE_MAX_CLOCK_FREQUENCY, &mhz, sizeof mhz))
        run->options.mhz = mhz;
    if (!run->options.parts && !target_is_host(&run->where))
        printf("%s: %s (%s)\nA rate is multiply-adds a cycle on each of %lld compute units, at "
               "%lld MHz.\n",
               info->name, info->description, info->driver, (long long)info->compute_units,
               (long long)run->options.mhz);
    const plan planned = plan_selection(&run->options.wanted, &run->where);
    for (size_t i = 0; i < planned.count && !is_lost(run); i++)
        sweep_workload(run, &planned.contests[i]);
    if (is_lost(run)) {
        complain("%s", portile_last_error());
        worsen(run, EXIT_WRONG);
    }
    free(planned.contests);
}

int main(int argc, char **argv)
{
    sweep run = {0};
    const int ending = sweep_options_read(argc, argv, &run.options);
    if (ending == OPTION_BAD) {
        run.status = EXIT_USAGE;
    } else if (ending == OPTIONS_END && target_open(run.options.device, &run.where)) {
        sweep_device(&run);
        portile_device_release(run.where.device);
    } else if (ending == OPTIONS_END) {
        complain("%s", portile_last_error());
        run.status = EXIT_USAGE;
    }
    sweep_options_free(&run.options);
    return run.status;
}
