/* Results as text: a table for people, JSON for programs, and a comparison of two runs. */
#ifndef BENCH_OUTPUT_H
#define BENCH_OUTPUT_H

#include "bench/harness/cases.h"
#include "bench/harness/results.h"

#include <stdio.h>

void print_table(FILE *stream, const results *all);
/* The median and worst ratio of each shape set that had a peer. */
void print_set_summaries(FILE *stream, const results *all);

/* One device of a stored run against the device that repeated it. */
typedef struct pairing {
    const device_record *stored;
    const device_record *fresh;
} pairing;

/* `wanted` says which stored workloads to show. */
void print_comparison(FILE *stream, const results *stored, const results *fresh, pairing devices,
                      const selection *wanted);

void write_json(FILE *stream, const results *all);
/* What each case runs, for a peer in another process such as bench/pytorch. */
void write_json_list(FILE *stream, const case_list *list);

/* The most results that read_json() takes. The command's own files meet its other limits if they
 * meet this one. */
enum { MOST_ROWS = 20000 };

/* Complains and returns false if the file isn't a result file that this release can read.
 * Either way, finish with results_free(). */
bool read_json(const char *path, results *all);

/* Shared by the tables: "-" for NaN, and a ratio of different work in brackets. */
typedef struct cell {
    char text[32];
} cell;
cell time_cell(double ms);
cell ratio_cell(double ratio, bool same_work);

#endif
