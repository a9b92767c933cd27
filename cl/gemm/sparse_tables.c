#include "sparse_tables.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_WINDOW_CELLS = 4 };

typedef struct job {
    int32_t head, line, first, count;
} job;

/* Merges a group's lines, window by window. */
typedef struct merger {
    const ptl_pattern *pattern;
    ptl_cl_grouping grouping;
    int32_t next[PTL_CL_MAX_GROUP_LINES], end[PTL_CL_MAX_GROUP_LINES];
    int64_t window; /* the first that may still come */
} merger;

static int window_cells(const ptl_pattern *pattern, ptl_cl_grouping grouping)
{
    return (int)ptl_max(grouping.window / pattern->block, 1);
}

static int entry_ints(const ptl_pattern *pattern, ptl_cl_grouping grouping)
{
    return 1 + grouping.lines * window_cells(pattern, grouping);
}

static merger start_group(const ptl_pattern *pattern, ptl_cl_grouping grouping, int64_t head,
                          int64_t line)
{
    merger m = {.pattern = pattern, .grouping = grouping};
    for (int i = 0; i < grouping.lines && line + i < pattern->lines; i++) {
        m.next[i] = pattern->starts[head * pattern->lines + line + i];
        m.end[i] = pattern->starts[head * pattern->lines + line + i + 1];
    }
    return m;
}

static bool next_entry(merger *m, int32_t *entry)
{
    const int64_t block = m->pattern->block;
    const ptl_block *blocks = m->pattern->blocks;
    int64_t nearest = INT64_MAX;
    for (int i = 0; i < m->grouping.lines; i++) {
        if (m->next[i] < m->end[i])
            nearest = ptl_min(nearest, blocks[m->next[i]].position * block);
    }
    if (nearest == INT64_MAX)
        return false;
    const int64_t window = ptl_max(nearest / m->grouping.window, m->window);
    const int64_t window_end = (window + 1) * m->grouping.window;
    const int cells = window_cells(m->pattern, m->grouping);
    m->window = window + 1;
    *entry++ = (int32_t)window;
    for (int i = 0; i < m->grouping.lines; i++, entry += cells) {
        memset(entry, 0xff, (size_t)cells * sizeof *entry);
        while (m->next[i] < m->end[i] && blocks[m->next[i]].position * block < window_end) {
            const ptl_block stored = blocks[m->next[i]];
            entry[stored.position % cells] = stored.index;
            if ((stored.position + 1) * block > window_end)
                break; /* it reaches into the next window */
            m->next[i]++;
        }
    }
    return true;
}

static void add_job(ptl_cl_tables *tables, job next, job *jobs)
{
    if (jobs)
        jobs[tables->table.jobs] = next;
    tables->table.jobs++;
    tables->longest_job = ptl_max(tables->longest_job, next.count);
}

/* Only counts if `jobs` and `entries` are NULL. */
static void list_all(const ptl_pattern *pattern, ptl_cl_tables *tables, job *jobs, int32_t *entries)
{
    const ptl_cl_grouping grouping = tables->grouping;
    const int ints = entry_ints(pattern, grouping);
    int32_t entry[1 + PTL_CL_MAX_GROUP_LINES * MAX_WINDOW_CELLS];
    tables->table.jobs = tables->entries = 0;
    for (int32_t head = 0; head < pattern->heads; head++) {
        for (int64_t line = 0; line < pattern->lines; line += grouping.lines) {
            merger m = start_group(pattern, grouping, head, line);
            job open = {head, (int32_t)line, (int32_t)tables->entries, 0};
            while (next_entry(&m, entry)) {
                if (entries)
                    memcpy(entries + tables->entries * ints, entry, (size_t)ints * sizeof *entry);
                tables->entries++;
                if (++open.count == grouping.job_entries) {
                    add_job(tables, open, jobs);
                    open = (job){head, (int32_t)line, (int32_t)tables->entries, 0};
                }
            }
            if (open.count > 0 || grouping.job_entries == PTL_CL_WHOLE_GROUPS)
                add_job(tables, open, jobs);
        }
    }
}

portile_status ptl_cl_measure_tables(ptl_pattern *pattern, ptl_cl_grouping grouping,
                                     ptl_cl_tables **tables)
{
    const ptl_cl_table_key key = {"gemm", {grouping.lines, grouping.window, grouping.job_entries}};
    ptl_cl_table *table = NULL;
    PTL_TRY(ptl_cl_find_table(pattern, key, sizeof **tables, &table));
    *tables = (ptl_cl_tables *)table;
    (*tables)->grouping = grouping;
    if (table->jobs < 0)
        list_all(pattern, *tables, NULL, NULL);
    return PORTILE_OK;
}

static int longest_first(const void *left, const void *right)
{
    const job *x = left;
    const job *y = right;
    if (x->count != y->count)
        return y->count - x->count;
    return x->first != y->first ? x->first - y->first : x->line - y->line;
}

static int head_by_head(const void *left, const void *right)
{
    const int32_t difference = ((const job *)left)->head - ((const job *)right)->head;
    return difference ? difference : longest_first(left, right);
}

static void order_jobs(ptl_cl_tables *tables, job *jobs)
{
    qsort(jobs, (size_t)tables->table.jobs, sizeof *jobs, longest_first);
    int64_t early = 0;
    while (early < tables->table.jobs &&
           jobs[early].count * tables->table.jobs > 2 * tables->entries)
        early++;
    qsort(jobs + early, (size_t)(tables->table.jobs - early), sizeof *jobs, head_by_head);
    tables->long_jobs = early;
}

portile_status ptl_cl_upload_tables(ptl_cl_device *device, const ptl_pattern *pattern,
                                    ptl_cl_tables *tables)
{
    if (tables->table.buffer)
        return PORTILE_OK;
    const size_t bytes =
        (size_t)tables->table.jobs * sizeof(job) +
        (size_t)(tables->entries * entry_ints(pattern, tables->grouping)) * sizeof(int32_t);
    void *data = NULL;
    PTL_TRY(ptl_cl_start_table(bytes, &data));
    job *jobs = data;
    list_all(pattern, tables, jobs, (int32_t *)(jobs + tables->table.jobs));
    order_jobs(tables, jobs);
    return ptl_cl_upload_table(device, data, bytes, &tables->table);
}
