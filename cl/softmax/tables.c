#include "tables.h"

typedef struct job {
    int32_t line, row, rows, team_shift;
} job;

typedef struct line {
    int32_t head, number, first, count;
} line;

int ptl_cl_team_shift(const ptl_cl_teams *teams, int64_t entries)
{
    int shift = __builtin_ctz((unsigned)teams->least_items);
    while (1 << shift < teams->group_items && teams->item_elements << shift < entries)
        shift++;
    return shift;
}

/* Returns the number of jobs. Only counts if `jobs` and `lines` are NULL. */
static int64_t list_all(const ptl_pattern *pattern, const ptl_cl_teams *teams, job *jobs,
                        line *lines)
{
    const int block = pattern->block;
    int64_t job_count = 0;
    int64_t sorted = 0;
    for (int shift = ptl_cl_team_shift(teams, pattern->longest_line * block); shift >= 0; shift--) {
        int64_t row = sorted * block;
        for (int64_t i = 0; i < pattern->heads * pattern->lines; i++) {
            const int32_t count = pattern->starts[i + 1] - pattern->starts[i];
            if (ptl_cl_team_shift(teams, (int64_t)count * block) != shift)
                continue;
            if (lines)
                lines[sorted] = (line){(int32_t)(i / pattern->lines), (int32_t)(i % pattern->lines),
                                       pattern->starts[i], count};
            sorted++;
        }
        const int rows = teams->group_items >> shift;
        for (; row < sorted * block; row += rows, job_count++) {
            if (jobs)
                jobs[job_count] = (job){(int32_t)(row / block), (int32_t)(row % block),
                                        (int32_t)ptl_min(rows, sorted * block - row), shift};
        }
    }
    return job_count;
}

static portile_status upload(ptl_cl_device *device, const ptl_pattern *pattern,
                             const ptl_cl_teams *teams, ptl_cl_table *tables)
{
    tables->jobs = list_all(pattern, teams, NULL, NULL);
    const size_t line_count = (size_t)(pattern->heads * pattern->lines);
    const size_t bytes = (size_t)tables->jobs * sizeof(job) + line_count * sizeof(line) +
                         (size_t)pattern->count * sizeof(int32_t);
    void *data = NULL;
    PTL_TRY(ptl_cl_start_table(bytes, &data));
    job *jobs = data;
    line *lines = (line *)(jobs + tables->jobs);
    int32_t *positions = (int32_t *)(lines + line_count);
    for (int64_t i = 0; i < pattern->count; i++)
        positions[i] = pattern->blocks[i].position;
    list_all(pattern, teams, jobs, lines);
    return ptl_cl_upload_table(device, data, bytes, tables);
}

portile_status ptl_cl_softmax_tables(ptl_cl_device *device, ptl_pattern *pattern,
                                     const ptl_cl_teams *teams, const ptl_cl_table **tables)
{
    const ptl_cl_table_key key = {"softmax",
                                  {teams->least_items, teams->item_elements, teams->group_items}};
    ptl_cl_table *found = NULL;
    PTL_TRY(ptl_cl_find_table(pattern, key, sizeof *found, &found));
    *tables = found;
    return found->buffer ? PORTILE_OK : upload(device, pattern, teams, found);
}
