#include "report_options.h"

#include "bench/harness/output/file_replace.h"
#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: portile report FILE... [OPTION]...\n\n"
    "Turns files from 'portile bench --json', from any machines, into one self-contained page\n"
    "with a chart for each workload. A FILE of - is standard input.\n\n"
    "  -o, --output FILE  create or replace FILE, in place of standard output\n"
    "  --format FORMAT    html, csv, markdown or svg. Default: by the output's extension, or html\n"
    "  --workload NAME    only this workload, or those matching a quoted glob; may be repeated\n"
    "  --precision P      only this precision, such as default, ieee or tf32\n";

static const struct option known[] = {
    {"output", required_argument, NULL, 'o'},   {"format", required_argument, NULL, 'f'},
    {"workload", required_argument, NULL, 'w'}, {"precision", required_argument, NULL, 'p'},
    {"help", no_argument, NULL, OPTION_HELP},   {0}};

/* Each name serves as an extension too. */
static const struct {
    const char *name;
    void (*write)(FILE *stream, const report *whole);
} formats[] = {{"html", write_html},         {"htm", write_html},    {"csv", write_csv},
               {"markdown", write_markdown}, {"md", write_markdown}, {"svg", write_svg}};

static bool choose_format(report_options *options, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            options->write = formats[i].write;
    return options->write != NULL;
}

static void add_input(report_options *options, const char *path)
{
    options->inputs[options->input_count++] = strcmp(path, "-") == 0 ? "/dev/stdin" : path;
}

static bool apply(report_options *options, int option, const char *value)
{
    selection *workloads = &options->wanted.workloads;
    switch (option) {
    case OPTION_OPERAND:
        add_input(options, value);
        return true;
    case 'o':
        options->output =
            strcmp(value, "-") == 0 || strcmp(value, "/dev/stdout") == 0 ? NULL : value;
        return true;
    case 'f':
        options->write = NULL;
        if (!choose_format(options, value))
            complain("--format takes html, csv, markdown or svg, not '%s'", value);
        return options->write != NULL;
    case 'w':
        workloads->patterns[workloads->pattern_count++] = value;
        return true;
    case 'p':
        options->wanted.precision = value;
        return true;
    default:
        return false;
    }
}

static const char *extension_of(const char *path, const char *fallback)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && !strchr(dot, '/') ? dot + 1 : fallback;
}

static bool spares_results(const report_options *options)
{
    for (size_t i = 0; i < options->input_count; i++) {
        if (is_same_file(options->inputs[i], options->output)) {
            complain("the output %s is the input %s; choose another name", options->output,
                     options->inputs[i]);
            return false;
        }
    }
    /* As in "-o *.json", where the first result file would be lost. */
    if (strcasecmp(extension_of(options->output, ""), "json") == 0) {
        complain("the output %s is named like a result file; choose another name", options->output);
        return false;
    }
    return true;
}

static bool complete(report_options *options)
{
    if (options->input_count == 0) {
        complain("name at least one file from 'portile bench --json'; see 'portile report --help'");
        return false;
    }
    if (options->output && !spares_results(options))
        return false;
    if (options->write || choose_format(options, extension_of(options->output, "html")))
        return true;
    complain("can't tell a format from the name %s; end it in .html, .csv, .md or .svg, or give "
             "--format",
             options->output);
    return false;
}

int report_options_read(int argc, char **argv, report_options *options)
{
    *options =
        (report_options){.inputs = must_allocate((size_t)argc, sizeof(char *)),
                         .wanted.workloads.patterns = must_allocate((size_t)argc, sizeof(char *))};
    int option;
    while ((option = next_argument(argc, argv, "-:ho:", known)) != OPTIONS_END) {
        if (option == OPTION_HELP) {
            fputs(help, stdout);
            return OPTION_HELP;
        }
        if (!apply(options, option, optarg))
            return OPTION_BAD;
    }
    while (optind < argc)
        add_input(options, argv[optind++]);
    return complete(options) ? OPTIONS_END : OPTION_BAD;
}

void report_options_free(report_options *options)
{
    free(options->inputs);
    free(options->wanted.workloads.patterns);
}
