#include "progress.h"

#include "trial.h"

#include <math.h>
#include <stdio.h>

#define CLEAR_REST_OF_LINE "\033[K"

enum { BAR_WIDTH = 20 };

progress progress_open(double start, double budget, size_t total)
{
    return (progress){
        .has_bar = terminal_columns() > 0, .start = start, .budget = budget, .total = total};
}

void progress_begin_workload(progress *shown, size_t index, const char *name)
{
    shown->done = index;
    SET_TEXT(shown->workload, "%s", name);
    const double spent = clock_seconds() - shown->start;
    if (!shown->has_bar && spent < shown->budget)
        fprintf(stderr, "[%zu/%zu] %s, after %.0f of %.0f s\n", index + 1, shown->total, name,
                spent, shown->budget);
}

/* The run ends when either its time or its workloads do. */
void progress_step(const progress *shown, const char *doing, const char *subject)
{
    if (!shown || !shown->has_bar)
        return;
    const double spent = fmin(clock_seconds() - shown->start, shown->budget);
    const double part = fmax(spent / shown->budget, (double)shown->done / (double)shown->total);
    char bar[BAR_WIDTH + 1] = "";
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(part * BAR_WIDTH) ? '#' : '.';
    char line[320];
    SET_TEXT(line, "[%s] %3.0f%% %.0f/%.0f s  %s: %s %s", bar, 100 * part, spent, shown->budget,
             shown->workload, doing, subject);
    /* A line that wraps can't be drawn over. */
    fprintf(stderr, "\r%.*s" CLEAR_REST_OF_LINE, terminal_columns() - 1, line);
}

void progress_clear(const progress *shown)
{
    if (shown->has_bar)
        fputs("\r" CLEAR_REST_OF_LINE, stderr);
}
