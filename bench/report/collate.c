/* Sorts the files' rows into charts, and works out their ratios. */
#include "bench/cli/cli.h"
#include "peaks.h"
#include "report.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static device_record *add_run(report *whole, const source *file)
{
    whole->runs = must_grow(whole->runs, whole->run_count, sizeof(run));
    run *added = &whole->runs[whole->run_count++];
    added->file = file;
    return &added->device;
}

static bool has_run(const report *whole, const source *file, const char *device)
{
    for (size_t i = 0; i < whole->run_count; i++)
        if (whole->runs[i].file == file && strcmp(whole->runs[i].device.name, device) == 0)
            return true;
    return false;
}

static void add_runs(report *whole, const source *file)
{
    const results *all = &file->stored;
    for (size_t i = 0; i < all->device_count; i++)
        if (!has_run(whole, file, all->devices[i].name))
            *add_run(whole, file) = all->devices[i];
    /* A row still shows if its file doesn't describe its device. */
    for (size_t i = 0; i < all->row_count; i++)
        if (!has_run(whole, file, all->rows[i].device))
            SET_TEXT(add_run(whole, file)->name, "%s", all->rows[i].device);
}

/* A stand-in has its own shape and type, so the workload's come from a row beside it. */
static const result *work_asked_of(const results *all, const result *row)
{
    for (size_t i = 0; i < all->row_count && !row->same_work; i++)
        if (all->rows[i].same_work && results_ran_side_by_side(&all->rows[i], row))
            return &all->rows[i];
    return row;
}

static chart *chart_for(report *whole, const result *asked, const selection *workloads)
{
    for (size_t i = 0; i < whole->chart_count; i++) {
        const result *known = whole->charts[i].work;
        if (results_did_identical_work(known, asked) && known->same_work == asked->same_work)
            return &whole->charts[i];
    }
    whole->charts = must_grow(whole->charts, whole->chart_count, sizeof(chart));
    chart *added = &whole->charts[whole->chart_count++];
    added->work = asked;
    while (added->rank < workloads->pattern_count &&
           fnmatch(workloads->patterns[added->rank], asked->workload, 0) != 0)
        added->rank++;
    return added;
}

static void add_lines(report *whole, const run *where, const chart_choice *wanted)
{
    const results *all = &where->file->stored;
    for (size_t i = 0; i < all->row_count; i++) {
        const result *row = &all->rows[i];
        if (strcmp(row->device, where->device.name) != 0 ||
            !selection_includes(&wanted->workloads, row->workload) ||
            (wanted->precision && strcmp(wanted->precision, row->precision) != 0))
            continue;
        chart *group = chart_for(whole, work_asked_of(all, row), &wanted->workloads);
        group->lines = must_grow(group->lines, group->line_count, sizeof(line));
        line *added = &group->lines[group->line_count++];
        *added = (line){.where = where, .row = row};
        hold_to_peaks(added);
    }
}

/* The implementation's timed row beside `own`: the workload itself rather than a stand-in. */
static const result *find_rival(const chart *group, const line *own, const char *implementation)
{
    if (!result_is_timed(own->row) || strcmp(own->row->implementation, implementation) == 0)
        return NULL;
    const result *found = NULL;
    for (size_t i = 0; i < group->line_count; i++) {
        const result *row = group->lines[i].row;
        if (group->lines[i].where == own->where && result_is_timed(row) &&
            strcmp(row->implementation, implementation) == 0 &&
            (!found || (row->same_work && !found->same_work)))
            found = row;
    }
    return found;
}

static ratio ratio_of(const result *baseline, const result *row)
{
    if (!baseline || !row)
        return (ratio){.value = NAN};
    return (ratio){baseline, baseline->ms / row->ms, baseline->same_work && row->same_work};
}

static void compare_within_run(const chart *group, line *own)
{
    own->to_clblast = ratio_of(find_rival(group, own, "clblast"), own->row);
    own->lead = ratio_of(own->row, find_rival(group, own, "portile"));
    own->run_best_ms = INFINITY;
    for (size_t i = 0; i < group->line_count; i++)
        if (group->lines[i].where == own->where && result_is_timed(group->lines[i].row))
            own->run_best_ms = fmin(own->run_best_ms, group->lines[i].row->ms);
}

/* Neither order depends on that of the files, which a shell's * gives by locale. */
static int line_order(const void *first, const void *second)
{
    const line *one = first, *other = second;
    if (one->run_best_ms != other->run_best_ms)
        return one->run_best_ms < other->run_best_ms ? -1 : 1;
    const int by_file = strcmp(one->where->file->name, other->where->file->name);
    if (by_file != 0)
        return by_file;
    if (one->where != other->where)
        return one->where < other->where ? -1 : 1;
    return (one->row > other->row) - (one->row < other->row);
}

static int chart_order(const void *first, const void *second)
{
    const chart *one = first, *other = second;
    if (one->rank != other->rank)
        return one->rank < other->rank ? -1 : 1;
    const result *a = one->work, *b = other->work;
    const char *const keys[][2] = {{a->workload, b->workload},   {a->size, b->size},
                                   {a->precision, b->precision}, {a->shape, b->shape},
                                   {a->dtype, b->dtype},         {a->operation, b->operation}};
    int order = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && order == 0; i++)
        order = strverscmp(keys[i][0], keys[i][1]);
    return order != 0 ? order : b->same_work - a->same_work;
}

report report_collate(const source *sources, size_t count, const chart_choice *wanted)
{
    report whole = {0};
    for (size_t i = 0; i < count; i++)
        add_runs(&whole, &sources[i]);
    measure_peaks(whole.runs, whole.run_count);
    for (size_t i = 0; i < whole.run_count; i++)
        add_lines(&whole, &whole.runs[i], wanted);
    for (size_t c = 0; c < whole.chart_count; c++) {
        const chart *group = &whole.charts[c];
        for (size_t i = 0; i < group->line_count; i++)
            compare_within_run(group, &group->lines[i]);
        qsort(group->lines, group->line_count, sizeof(line), line_order);
    }
    if (whole.charts)
        qsort(whole.charts, whole.chart_count, sizeof(chart), chart_order);
    return whole;
}

void report_free(report *whole)
{
    for (size_t i = 0; i < whole->run_count; i++)
        free(whole->runs[i].compute);
    for (size_t i = 0; i < whole->chart_count; i++)
        free(whole->charts[i].lines);
    free(whole->runs);
    free(whole->charts);
}

bool starts_run(const chart *group, size_t index)
{
    return index == 0 || group->lines[index].where != group->lines[index - 1].where;
}
