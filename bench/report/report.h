/* Results from several files, arranged so that only identical work stands together. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "bench/harness/cases.h"
#include "bench/harness/results.h"

#include <stdio.h>

typedef struct source {
    char name[256]; /* unlike any other source's */
    results stored;
    bool is_published; /* it is one of bench/results/ */
    bool is_yours;     /* it isn't, but stands beside some that are */
} source;

/* One device in one file. */
typedef struct run {
    const source *file;
    device_record device;
} run;

/* `baseline`'s time over another row's. */
typedef struct ratio {
    const result *baseline; /* NULL if there is no ratio */
    double value;
    bool same_work;
} ratio;

typedef struct line {
    const run *where;
    const result *row;
    ratio to_clblast;        /* CLBlast's time over this row's */
    ratio lead;              /* a peer's time over Portile's */
    const result *best_peer; /* beside a timed row of Portile's, or NULL */
    double run_best_ms;      /* in this chart; infinite if nothing was timed */
} line;

/* One workload at one shape, type and precision. A run's lines are adjacent, and the fastest run
 * comes first. */
typedef struct chart {
    const result *work; /* a stand-in only where its file doesn't say what it stood in for */
    line *lines;
    size_t line_count;
    const char *family; /* the heading of its operation */
    size_t rank;        /* by the first wanted name that it matches, and then by its operation */
} chart;

enum { HEADLINE_COUNT = 5 };

extern const struct headline {
    const char *title, *workloads[5]; /* ended by NULL */
} headlines[HEADLINE_COUNT];

/* One device's results of Portile, with NULL for a headline that it didn't run. */
typedef struct summary_row {
    const run *where;
    const chart *charts[HEADLINE_COUNT];
    const line *lines[HEADLINE_COUNT];
} summary_row;

typedef struct report {
    run *runs;
    size_t run_count;
    chart *charts;
    size_t chart_count;
    summary_row *summary;
    size_t summary_count;
} report;

/* Which charts to make. */
typedef struct chart_choice {
    selection workloads;
    const char *precision; /* NULL for all */
} chart_choice;

/* The report points into `sources`. */
report report_collate(const source *sources, size_t count, const chart_choice *wanted);
void summarise(report *whole);
void report_free(report *whole);

/* Whether the line is the first of its run in the chart. */
bool starts_run(const chart *group, size_t index);
bool starts_family(const report *whole, size_t index);
/* Identical work comes before any stand-in, and then the faster. Either may be NULL. */
bool is_better_peer(const result *one, const result *other);

void write_html(FILE *stream, const report *whole);
void write_svg(FILE *stream, const report *whole);
void write_markdown(FILE *stream, const report *whole);
void write_csv(FILE *stream, const report *whole);

#endif
