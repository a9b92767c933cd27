/* The command line of `portile report`. */
#ifndef BENCH_REPORT_OPTIONS_H
#define BENCH_REPORT_OPTIONS_H

#include "bench/report/report.h"

typedef struct report_options {
    const char **inputs;
    size_t input_count;
    const char *output; /* NULL for standard output */
    void (*write)(FILE *stream, const report *whole);
    chart_choice wanted;
} report_options;

/* Returns OPTIONS_END, OPTION_HELP (printed) or OPTION_BAD (complained about). */
int report_options_read(int argc, char **argv, report_options *options);
void report_options_free(report_options *options);

#endif
