#include "bench_options.h"

#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: portile bench [OPTION]...\n\n"
    "Times each workload on each device, beside CLBlast, a CBLAS and cuBLAS where they are\n"
    "installed, and checks every timed result against f64.\n\n"
    "  --device NAME    only this device; may be repeated\n"
    "  --workload NAME  only this workload; may be repeated. A name from --list, a quoted glob,\n"
    "                   or one of any size, with f32, f16 or bf16: gemm-TYPE-N, gemm-TYPE-MxNxK,\n"
    "                   softmax-TYPE-MxN or softmax-backward-TYPE-MxN.\n"
    "                   A listed name with -x10 after it has ten times the work\n"
    "  --list           list the workloads instead of running them. With --json, list each\n"
    "                   one's tensors too, at the size that the first --device would run\n"
    "  --size SIZE      full, small or auto (the default), which gives devices that run on the\n"
    "                   CPU fewer and smaller workloads, except those named exactly\n"
    "  --precision P    default, ieee or tf32, for products of f32\n"
    "  --no-peers       time Portile alone\n"
    "  --json           print JSON in place of the table\n"
    "  --output FILE    also write the JSON to FILE, which must not exist\n"
    "  --compare FILE   run FILE's workloads again, and show stored against fresh times\n";

static const struct option known[] = {{"device", required_argument, NULL, 'd'},
                                      {"workload", required_argument, NULL, 'w'},
                                      {"list", no_argument, NULL, 'l'},
                                      {"size", required_argument, NULL, 's'},
                                      {"precision", required_argument, NULL, 'p'},
                                      {"no-peers", no_argument, NULL, 'n'},
                                      {"json", no_argument, NULL, 'j'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"compare", required_argument, NULL, 'c'},
                                      {"help", no_argument, NULL, OPTION_HELP},
                                      {0}};

static bool read_size(const char *name, size_choice *size)
{
    static const char *const names[] = {
        [SIZE_AUTO] = "auto", [SIZE_FULL] = "full", [SIZE_SMALL] = "small"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *size = (size_choice)i;
            return true;
        }
    }
    complain("--size takes auto, full or small, not '%s'", name);
    return false;
}

static bool apply(bench_options *options, int option, const char *value)
{
    selection *wanted = &options->wanted;
    switch (option) {
    case 'd':
        options->devices[options->device_count++] = value;
        return true;
    case 'w':
        wanted->patterns[wanted->pattern_count++] = value;
        return true;
    case 'l':
        options->list = true;
        return true;
    case 's':
        return read_size(value, &wanted->size);
    case 'p':
        wanted->has_precision = precision_from_name(value, &wanted->precision);
        if (!wanted->has_precision)
            complain("--precision takes default, ieee or tf32, not '%s'", value);
        return wanted->has_precision;
    case 'n':
        options->no_peers = true;
        return true;
    case 'j':
        options->json = true;
        return true;
    case 'o':
        options->output = value;
        return true;
    case 'c':
        options->compare = value;
        return true;
    default:
        return false;
    }
}

static bool are_consistent(const bench_options *options)
{
    if (options->compare && (options->wanted.size != SIZE_AUTO || options->wanted.has_precision)) {
        complain("--compare takes sizes and precisions from its file; drop --size and --precision");
        return false;
    }
    if (options->list && (options->output || options->compare)) {
        complain("--list runs nothing, so it can't go with --output or --compare");
        return false;
    }
    /* With --compare, a glob may be meant for custom workloads in the file. */
    return options->compare || selection_is_valid(&options->wanted);
}

int bench_options_read(int argc, char **argv, bench_options *options)
{
    *options = (bench_options){.devices = must_allocate((size_t)argc, sizeof(char *)),
                               .wanted.patterns = must_allocate((size_t)argc, sizeof(char *))};
    int option;
    while ((option = next_option(argc, argv, known)) != OPTIONS_END) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return OPTION_HELP;
        }
        if (!apply(options, option, optarg))
            return OPTION_BAD;
    }
    return are_consistent(options) ? OPTIONS_END : OPTION_BAD;
}

void bench_options_free(bench_options *options)
{
    free(options->devices);
    free(options->wanted.patterns);
}
