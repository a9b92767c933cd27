#include "tune_options.h"

#include "bench/harness/machine.h"
#include "bench/tune/worker_pool.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SECONDS = 600, MOST_SECONDS = 7 * 24 * 3600, MOST_DEFAULT_JOBS = 8 };

static const char help[] =
    "Usage: portile tune [OPTION]...\n\n"
    "Searches for tiles that beat the library's own on an OpenCL device, checks them against f64,\n"
    "and saves them where the library finds them.\n\n"
    "  --device NAME    default: the library's choice\n"
    "  --workload NAME  as for 'portile bench', such as gemm-f16-4096x11008x4096; may be repeated\n"
    "  --precision P    only default, ieee or tf32, for products of f32\n"
    "  --time SECONDS   stop after this long, compiling included (default: 600)\n"
    "  --jobs N         processes that compile (default: one for each CPU, up to 8)\n"
    "  --tiles GLOB     only candidates whose name matches, as 'mma 128x*'; may be repeated\n"
    "  --dry-run        save nothing\n"
    "  --verbose        list every candidate's time\n\n"
    "The file is $PORTILE_TUNING_FILE, else portile/tuning.txt in $XDG_DATA_HOME or\n"
    "~/.local/share. An empty $PORTILE_TUNING_FILE switches tuning off.\n";

static const struct option known[] = {
    {"device", required_argument, NULL, 'd'},    {"workload", required_argument, NULL, 'w'},
    {"precision", required_argument, NULL, 'p'}, {"time", required_argument, NULL, 's'},
    {"jobs", required_argument, NULL, 'j'},      {"tiles", required_argument, NULL, 't'},
    {"dry-run", no_argument, NULL, 'n'},         {"verbose", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, OPTION_HELP},    {0}};

static bool read_number(const char *option, const char *value, int limit, int64_t *number)
{
    const char *rest = value;
    if (read_count(&rest, limit, number) && !*rest)
        return true;
    complain("%s takes a whole number from 1 to %d, not '%s'", option, limit, value);
    return false;
}

static bool apply(tune_options *options, int option, const char *value)
{
    selection *wanted = &options->wanted;
    switch (option) {
    case 'd':
        if (options->device) {
            complain("one run tunes one device, so '%s' needs a run of its own", value);
            return false;
        }
        options->device = value;
        return true;
    case 'w':
        wanted->patterns[wanted->pattern_count++] = value;
        return true;
    case 'p':
        wanted->has_precision = true;
        if (precision_from_name(value, &wanted->precision))
            return true;
        complain("--precision takes default, ieee or tf32, not '%s'", value);
        return false;
    case 's':
        return read_number("--time", value, MOST_SECONDS, &options->seconds);
    case 'j':
        return read_number("--jobs", value, MAX_WORKERS, &options->jobs);
    case 't':
        options->globs[options->glob_count++] = value;
        return true;
    case 'n':
        options->dry_run = true;
        return true;
    case 'v':
        options->verbose = true;
        return true;
    default:
        return false;
    }
}

int tune_options_read(int argc, char **argv, tune_options *options)
{
    *options = (tune_options){.wanted.patterns = must_allocate((size_t)argc, sizeof(char *)),
                              .globs = must_allocate((size_t)argc, sizeof(char *)),
                              .seconds = DEFAULT_SECONDS,
                              .jobs = ptl_min(machine_cpu_count(), MOST_DEFAULT_JOBS)};
    for (;;) {
        const int option = next_option(argc, argv, known);
        if (option == OPTIONS_END)
            return selection_is_valid(&options->wanted) ? OPTIONS_END : OPTION_BAD;
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return OPTION_HELP;
        }
        if (!apply(options, option, optarg))
            return OPTION_BAD;
    }
}

void tune_options_free(tune_options *options)
{
    free(options->wanted.patterns);
    free(options->globs);
}
