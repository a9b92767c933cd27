#include "options.h"

#include "bench/cli.h"

#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_NUMBER = 100000 };

static const char help[] =
    "Usage: sweep_tiles --workload NAME [OPTION]...\n\n"
    "Forces each candidate tile in turn on an OpenCL device, checks its result against f64 and\n"
    "lists the times, fastest first, beside the library's own choice.\n\n"
    "  --workload NAME  a product, as for 'portile bench'; may be repeated\n"
    "  --device NAME    default: the library's choice\n"
    "  --precision P    default, ieee or tf32, for products of f32\n"
    "  --tiles GLOB     only candidates whose name matches, as 'wgmma *'; may be repeated\n"
    "  --splits N       cut K into N slices, where the library would choose\n"
    "  --mhz N          the clock for the rate, in place of the highest that the device reports\n"
    "  --part I/N       only compile share I of N, from 1, into the disk cache\n";

static const struct option known[] = {{"workload", required_argument, NULL, 'w'},
                                      {"device", required_argument, NULL, 'd'},
                                      {"precision", required_argument, NULL, 'p'},
                                      {"tiles", required_argument, NULL, 't'},
                                      {"splits", required_argument, NULL, 's'},
                                      {"mhz", required_argument, NULL, 'm'},
                                      {"part", required_argument, NULL, 'i'},
                                      {"help", no_argument, NULL, OPTION_HELP},
                                      {0}};

static bool read_number(const char *option, const char *value, int64_t *number)
{
    const char *rest = value;
    if (read_count(&rest, LARGEST_NUMBER, number) && !*rest)
        return true;
    complain("%s takes a number from 1 to %d, not '%s'", option, LARGEST_NUMBER, value);
    return false;
}

static bool read_part(const char *value, sweep_options *options)
{
    const char *rest = value;
    if (read_count(&rest, LARGEST_NUMBER, &options->part) && *rest == '/') {
        rest++;
        if (read_count(&rest, LARGEST_NUMBER, &options->parts) && !*rest &&
            options->part <= options->parts)
            return true;
    }
    complain("--part takes I/N, with I from 1 to N, not '%s'", value);
    return false;
}

static bool apply(sweep_options *options, int option, const char *value)
{
    switch (option) {
    case 'w':
        options->wanted.patterns[options->wanted.pattern_count++] = value;
        return true;
    case 'd':
        options->device = value;
        return true;
    case 'p':
        if (precision_from_name(value, &options->wanted.precision))
            return true;
        complain("--precision takes default, ieee or tf32, not '%s'", value);
        return false;
    case 't':
        options->globs[options->glob_count++] = value;
        return true;
    case 's':
        return read_number("--splits", value, &options->splits);
    case 'm':
        return read_number("--mhz", value, &options->mhz);
    case 'i':
        return read_part(value, options);
    default:
        return false;
    }
}

int sweep_options_read(int argc, char **argv, sweep_options *options)
{
    *options = (sweep_options){
        .wanted = {.patterns = must_allocate((size_t)argc, sizeof(char *)), .has_precision = true},
        .globs = must_allocate((size_t)argc, sizeof(char *))};
    int option;
    while ((option = next_option(argc, argv, known)) != OPTIONS_END) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return OPTION_HELP;
        }
        if (!apply(options, option, optarg))
            return OPTION_BAD;
    }
    if (options->wanted.pattern_count == 0) {
        complain("name at least one --workload; see '%s --help'", argv[0]);
        return OPTION_BAD;
    }
    return selection_is_valid(&options->wanted) ? OPTIONS_END : OPTION_BAD;
}

void sweep_options_free(sweep_options *options)
{
    free(options->wanted.patterns);
    free(options->globs);
}
