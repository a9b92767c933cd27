/* Sorts the files' rows into charts, and works out their ratios. */
#include "bench/cli/cli.h"
#include "bench/system/system.h"
#include "report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void add_run(report *whole, const source *file, const device_record *device)
{
    for (size_t i = 0; i < whole->run_count; i++)
        if (whole->runs[i].file == file && strcmp(whole->runs[i].device.name, device->name) == 0)
            return;
    whole->runs = must_grow(whole->runs, whole->run_count, sizeof(run));
    whole->runs[whole->run_count++] = (run){file, *device};
}

static void add_runs(report *whole, const source *file)
{
    for (size_t i = 0; i < file->stored.device_count; i++)
        add_run(whole, file, &file->stored.devices[i]);
    /* A row still shows if its file doesn't describe its device. */
    for (size_t i = 0; i < file->stored.row_count; i++) {
        device_record named = {0};
        SET_TEXT(named.name, "%s", file->stored.rows[i].device);
        add_run(whole, file, &named);
    }
}

/* A stand-in has its own shape and type, so the workload's come from a row beside it. */
static const result *work_asked_of(const results *all, const result *row)
{
    for (size_t i = 0; i < all->row_count && !row->same_work; i++)
        if (all->rows[i].same_work && results_ran_side_by_side(&all->rows[i], row))
            return &all->rows[i];
    return row;
}

/* Operations and their headings, in the report's order. Any other follows under its own name. */
static const char *const families[][2] = {{"fused_attention", "Attention"},
                                          {"attention*", "Attention"},
                                          {"sparse_attention*", "Attention"},
                                          {"sparse_layer", "Attention"},
                                          {"*matmul", "Dense GEMM"},
                                          {"[sd][sd][sd]", "Block-sparse GEMM"},
                                          {"k_cross_mm*", "k_cross_mm"},
                                          {"taylor*", "Linear attention"},
                                          {"softmax*", "Softmax"},
                                          {"*", NULL}};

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
           !matches_glob(workloads->patterns[added->rank], asked->workload))
        added->rank++;
    size_t family = 0;
    while (!matches_glob(families[family][0], asked->operation))
        family++;
    added->family = families[family][1] ? families[family][1] : asked->operation;
    added->rank = added->rank * COUNT_OF(families) + family;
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
        group->lines[group->line_count++] = (line){.where = where, .row = row};
    }
}

bool is_better_peer(const result *one, const result *other)
{
    if (!one || !other)
        return one != NULL;
    return one->same_work != other->same_work ? one->same_work : one->ms < other->ms;
}

static ratio ratio_of(const result *baseline, const result *row)
{
    if (!baseline || !row)
        return (ratio){.value = NAN};
    return (ratio){baseline, baseline->ms / row->ms, baseline->same_work && row->same_work};
}

static void compare_within_run(const chart *group, line *own)
{
    const result *clblast = NULL, *portile = NULL;
    own->run_best_ms = INFINITY;
    for (size_t i = 0; i < group->line_count; i++) {
        const result *row = group->lines[i].row;
        if (group->lines[i].where != own->where || !result_is_timed(row))
            continue;
        own->run_best_ms = fmin(own->run_best_ms, row->ms);
        if (!result_is_timed(own->row) ||
            strcmp(row->implementation, own->row->implementation) == 0)
            continue;
        if (strcmp(row->implementation, "clblast") == 0 && is_better_peer(row, clblast))
            clblast = row;
        if (result_is_ours(row) && is_better_peer(row, portile))
            portile = row;
        if (result_is_ours(own->row) && is_better_peer(row, own->best_peer))
            own->best_peer = row;
    }
    own->to_clblast = ratio_of(clblast, own->row);
    own->lead = ratio_of(own->row, portile);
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

/* A number with more digits comes later, so 512 stands before 1024. */
static int natural_order(const char *one, const char *other)
{
    for (;; one++, other++) {
        const size_t digits = strspn(one, "0123456789"), others = strspn(other, "0123456789");
        if (digits > 0 && others > 0 && digits != others)
            return digits < others ? -1 : 1;
        if (*one != *other || !*one)
            return (unsigned char)*one - (unsigned char)*other;
    }
}

static int chart_order(const void *first, const void *second)
{
    const chart *one = first, *other = second;
    if (one->rank != other->rank)
        return one->rank < other->rank ? -1 : 1;
    const result *a = one->work, *b = other->work;
    const char *const keys[][2] = {{one->family, other->family}, {a->workload, b->workload},
                                   {a->size, b->size},           {a->precision, b->precision},
                                   {a->shape, b->shape},         {a->dtype, b->dtype},
                                   {a->operation, b->operation}};
    int order = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && order == 0; i++)
        order = natural_order(keys[i][0], keys[i][1]);
    return order != 0 ? order : b->same_work - a->same_work;
}

report report_collate(const source *sources, size_t count, const chart_choice *wanted)
{
    report whole = {0};
    for (size_t i = 0; i < count; i++)
        add_runs(&whole, &sources[i]);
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
    summarise(&whole);
    return whole;
}

void report_free(report *whole)
{
    for (size_t i = 0; i < whole->chart_count; i++)
        free(whole->charts[i].lines);
    free(whole->runs);
    free(whole->charts);
    free(whole->summary);
}

bool starts_run(const chart *group, size_t index)
{
    return index == 0 || group->lines[index].where != group->lines[index - 1].where;
}

bool starts_family(const report *whole, size_t index)
{
    return index == 0 || strcmp(whole->charts[index].family, whole->charts[index - 1].family) != 0;
}
