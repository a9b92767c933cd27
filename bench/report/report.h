/* Results from several files, arranged so that only identical work stands together. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench/harness/cases.h"
#include "bench/harness/results.h"

#include <stdio.h>

typedef struct source {
    char name[256]; /* unlike any other source's */
    results stored;
} source;

/* The best rate measured, in operations or bytes a second. */
typedef struct peak {
    const result *row; /* NULL if the files have no work that would show it */
    const source *file;
    double rate;
} peak;

typedef struct compute_peak {
    char type[80]; /* such as "f16" or "f32 tf32" */
    peak best;
} compute_peak;

/* One device in one file. */
typedef struct run {
    const source *file;
    device_record device;
    peak memory;
    compute_peak *compute;
    size_t compute_count;
} run;

typedef enum limit { LIMIT_UNKNOWN, LIMIT_COMPUTE, LIMIT_MEMORY, LIMIT_CACHED_MEMORY } limit;

/* `baseline`'s time over another row's. */
typedef struct ratio {
    const result *baseline; /* NULL if there is no ratio */
    double value;
    bool same_work;
} ratio;

typedef struct line {
    const run *where;
    const result *row;
    ratio to_clblast; /* CLBlast's time over this row's */
    ratio lead;       /* a peer's time over Portile's */
    double share;     /* of the peak for `bound`, or NaN */
    limit bound;
    bool sets_peak;
    double run_best_ms; /* in this chart; infinite if nothing was timed */
} line;

/* One workload at one shape, type and precision. A run's lines are adjacent, and the fastest run
 * comes first. */
typedef struct chart {
    const result *work; /* a stand-in only where its file doesn't say what it stood in for */
    line *lines;
    size_t line_count;
    size_t rank; /* of the first wanted name that it matches */
} chart;

typedef struct report {
    run *runs;
    size_t run_count;
    chart *charts;
    size_t chart_count;
} report;

/* Which charts to make. Peaks come from every row regardless. */
typedef struct chart_choice {
    selection workloads;
    const char *precision; /* NULL for all */
} chart_choice;

/* The report points into `sources`. */
report report_collate(const source *sources, size_t count, const chart_choice *wanted);
void report_free(report *whole);

/* Whether the line is the first of its run in the chart. */
bool starts_run(const chart *group, size_t index);

void write_html(FILE *stream, const report *whole);
void write_svg(FILE *stream, const report *whole);
void write_markdown(FILE *stream, const report *whole);
void write_csv(FILE *stream, const report *whole);

#endif
