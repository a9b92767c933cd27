/* The command line of sweep_tiles. */
#ifndef BENCH_TILES_OPTIONS_H
#define BENCH_TILES_OPTIONS_H

#include "bench/plan.h"

typedef struct sweep_options {
    const char *device;
    selection wanted;
    const char **globs; /* over the candidates' names; none means all */
    size_t glob_count;
    int64_t splits, mhz; /* 0 unless given */
    int64_t part, parts; /* likewise */
} sweep_options;

/* Returns OPTIONS_END, OPTION_HELP or OPTION_BAD. Free the options in each case. */
int sweep_options_read(int argc, char **argv, sweep_options *options);
void sweep_options_free(sweep_options *options);

#endif
