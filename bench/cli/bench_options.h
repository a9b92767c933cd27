/* The options of portile bench. */
#ifndef BENCH_BENCH_OPTIONS_H
#define BENCH_BENCH_OPTIONS_H

#include "bench/harness/cases.h"

typedef struct bench_options {
    const char **devices;
    size_t device_count;
    selection wanted;
    const char *output;
    const char *compare;
    bool json, list, no_peers;
} bench_options;

/* OPTIONS_END, or OPTION_HELP or OPTION_BAD with their text printed. Free in any case. */
int bench_options_read(int argc, char **argv, bench_options *options);
void bench_options_free(bench_options *options);

#endif
