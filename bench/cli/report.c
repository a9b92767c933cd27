/* portile report: reads every file, and only then writes anything. */
#include "bench/report/report.h"
#include "bench/harness/output/file_replace.h"
#include "bench/harness/output/output.h"
#include "bench/harness/output/text.h"
#include "bench/results/published.h"
#include "bench/system/system.h"
#include "cli.h"
#include "commands.h"

#include <stdlib.h>
#include <string.h>

typedef struct report_options {
    word_list inputs;
    const char *output; /* NULL for standard output */
    void (*write)(FILE *stream, const report *whole);
    chart_choice wanted;
    bool adds_published;
    report whole;
} report_options;

static void drop_repeated_inputs(report_options *options)
{
    size_t kept = 0;
    for (size_t i = 0; i < options->inputs.count; i++) {
        size_t first = 0;
        while (first < kept &&
               !is_same_file(options->inputs.words[first], options->inputs.words[i]))
            first++;
        if (first < kept)
            complain("skipping %s, which was already given", options->inputs.words[i]);
        else
            options->inputs.words[kept++] = options->inputs.words[i];
    }
    options->inputs.count = kept;
}

/* The path's last `depth` parts, or all of it. */
static const char *path_ending(const char *path, int depth)
{
    const char *start = path + strlen(path);
    while (start > path && (!strchr(PATH_SEPARATORS, start[-1]) || --depth > 0))
        start--;
    return start;
}

/* A report gets passed around, so it shows no more of a path than tells it from the others. */
static const char *distinct_ending(const report_options *options, size_t index)
{
    const char *path = options->inputs.words[index];
    for (int depth = 1;; depth++) {
        const char *ending = path_ending(path, depth);
        size_t alike = 0;
        for (size_t i = 0; i < options->inputs.count; i++)
            alike += strcmp(path_ending(options->inputs.words[i], depth), ending) == 0;
        if (alike == 1 || ending == path)
            return ending;
    }
}

/* Names every bad file, not just the first. */
static bool read_sources(const report_options *options, source *sources)
{
    bool all_read = true;
    for (size_t i = 0; i < options->inputs.count; i++) {
        text_copy_printable(sources[i].name, sizeof sources[i].name, distinct_ending(options, i));
        if (!read_json(options->inputs.words[i], &sources[i].stored)) {
            all_read = false;
        } else if (sources[i].stored.row_count == 0) {
            complain("%s holds no results", options->inputs.words[i]);
            all_read = false;
        }
    }
    return all_read;
}

/* Marks the sources that are copies of a published file, and adds the rest if they are wanted. */
static bool add_published(const report_options *options, source *sources, size_t *count)
{
    bool has_any = options->adds_published;
    for (const published_file *file = published_files; file->name; file++) {
        bool is_given = false;
        for (source *given = sources; given < sources + options->inputs.count; given++)
            if (strcmp(given->stored.host.date, file->date) == 0 &&
                given->stored.row_count == file->row_count)
                has_any = is_given = given->is_published = true;
        if (is_given || !options->adds_published)
            continue;
        source *added = &sources[(*count)++];
        SET_TEXT(added->name, "%s", file->name);
        added->is_published = true;
        if (!read_json(file->name, &added->stored))
            return false;
    }
    for (size_t i = 0; i < *count; i++)
        sources[i].is_yours = has_any && !sources[i].is_published;
    return true;
}

static bool has_all_wanted(const report *whole, const chart_choice *wanted)
{
    const selection *workloads = &wanted->workloads;
    for (size_t i = 0; i < workloads->pattern_count; i++) {
        size_t matches = 0;
        for (size_t c = 0; c < whole->chart_count; c++)
            matches += matches_glob(workloads->patterns[i], whole->charts[c].work->workload);
        if (matches == 0) {
            complain("no workload in the files matches '%s'%s%s", workloads->patterns[i],
                     wanted->precision ? " at the precision " : "",
                     wanted->precision ? wanted->precision : "");
            return false;
        }
    }
    if (whole->chart_count == 0)
        complain("no result in the files has the precision '%s'", wanted->precision);
    return whole->chart_count > 0;
}

static void write_report(FILE *stream, const void *content)
{
    const report_options *options = content;
    options->write(stream, &options->whole);
}

static bool make_report(report_options *options)
{
    drop_repeated_inputs(options);
    size_t count = options->inputs.count, room = count;
    for (const published_file *file = published_files; file->name; file++)
        room++;
    source *sources = must_allocate(room, sizeof(source));
    bool made = read_sources(options, sources) && add_published(options, sources, &count);
    if (made) {
        options->whole = report_collate(sources, count, &options->wanted);
        made = has_all_wanted(&options->whole, &options->wanted);
        if (made && options->output)
            made = replace_file(options->output, write_report, options);
        else if (made)
            write_report(stdout, options);
        report_free(&options->whole);
    }
    for (size_t i = 0; i < count; i++)
        results_free(&sources[i].stored);
    free(sources);
    return made;
}

/* ---- Options ---- */

static const char help[] =
    "Usage: portile report [FILE]... [OPTION]...\n\n"
    "Turns files from 'portile bench --json', from any machines, into one self-contained page:\n"
    "a table of devices, and then a chart for each workload. A FILE of - is standard input.\n\n"
    "  --published        add the results that come with Portile, and mark yours among them\n"
    "  -o, --output FILE  create or replace FILE, in place of standard output\n"
    "  --format FORMAT    html, csv, markdown or svg. Default: by the output's extension, or html\n"
    "  --workload NAME    only this workload, or those matching a quoted glob; may be repeated\n"
    "  --precision P      only this precision, such as default, ieee or tf32\n";

/* Each name serves as an extension too. */
static const struct {
    const char *name;
    void (*write)(FILE *stream, const report *whole);
} formats[] = {{"html", write_html},         {"htm", write_html},    {"csv", write_csv},
               {"markdown", write_markdown}, {"md", write_markdown}, {"svg", write_svg}};

static bool choose_format(report_options *options, const char *name)
{
    options->write = NULL;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0)
            options->write = formats[i].write;
    return options->write != NULL;
}

static bool read_format(const char *name, void *into)
{
    if (choose_format(into, name))
        return true;
    complain("--format takes html, csv, markdown or svg, not '%s'", name);
    return false;
}

static void resolve_standard_streams(report_options *options)
{
    for (size_t i = 0; i < options->inputs.count; i++)
        if (strcmp(options->inputs.words[i], "-") == 0)
            options->inputs.words[i] = STANDARD_INPUT;
    const char *output = options->output;
    if (output && (strcmp(output, "-") == 0 || strcmp(output, "/dev/stdout") == 0))
        options->output = NULL;
}

static const char *extension_of(const char *path, const char *fallback)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && !strpbrk(dot, PATH_SEPARATORS) ? dot + 1 : fallback;
}

static bool spares_results(const report_options *options)
{
    for (size_t i = 0; i < options->inputs.count; i++) {
        if (is_same_file(options->inputs.words[i], options->output)) {
            complain("the output %s is the input %s; choose another name", options->output,
                     options->inputs.words[i]);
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
    if (options->inputs.count == 0 && !options->adds_published) {
        complain("name at least one file from 'portile bench --json', or give --published");
        return false;
    }
    resolve_standard_streams(options);
    if (options->output && !spares_results(options))
        return false;
    if (options->write || choose_format(options, extension_of(options->output, "html")))
        return true;
    complain("can't tell a format from the name %s; end it in .html, .csv, .md or .svg, or give "
             "--format",
             options->output);
    return false;
}

int command_report(int argc, char **argv)
{
    report_options options = {0};
    const cli_option known[] = {
        {"output", .text = &options.output, .letter = 'o'},
        {"published", .flag = &options.adds_published},
        {"format", .read = read_format, .into = &options},
        {"workload", .read = selection_read_workload, .into = &options.wanted.workloads},
        {"precision", .text = &options.wanted.precision},
        {0}};
    int status = read_options(argc, argv, help, known, &options.inputs);
    if (status == OPTIONS_READ)
        status = complete(&options) && make_report(&options) ? EXIT_OK : EXIT_USAGE;
    free(options.inputs.words);
    free(options.wanted.workloads.patterns);
    return status;
}
