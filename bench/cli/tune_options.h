/* The command line of `portile tune`. */
#ifndef BENCH_COMMANDS_TUNE_OPTIONS_H
#define BENCH_COMMANDS_TUNE_OPTIONS_H

#include "bench/harness/cases.h"

typedef struct tune_options {
    const char *device;
    selection wanted;
    const char **globs; /* over the candidates' names; none means all */
    size_t glob_count;
    int64_t seconds, jobs;
    bool dry_run, verbose;
} tune_options;

/* Returns OPTIONS_END, OPTION_HELP or OPTION_BAD. Free the options in each case. */
int tune_options_read(int argc, char **argv, tune_options *options);
void tune_options_free(tune_options *options);

#endif
