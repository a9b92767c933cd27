/* Progress on standard error: a bar on a terminal, and otherwise a line for each workload. */
#ifndef BENCH_TUNE_PROGRESS_H
#define BENCH_TUNE_PROGRESS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct progress {
    bool has_bar;
    double start, budget; /* in seconds */
    size_t done, total;
    char workload[96];
} progress;

progress progress_open(double start, double budget, size_t total);
void progress_begin_workload(progress *shown, size_t index, const char *name);
/* Does nothing if `shown` is NULL. */
void progress_step(const progress *shown, const char *doing, const char *subject);
/* Removes the bar, before anything else is printed. The next step brings it back. */
void progress_clear(const progress *shown);

#endif
