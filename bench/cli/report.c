/* portile report: reads every file, and only then writes anything. */
#include "bench/harness/output/file_replace.h"
#include "bench/harness/output/output.h"
#include "bench/harness/output/text.h"
#include "cli.h"
#include "commands.h"
#include "report_options.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static void drop_repeated_inputs(report_options *options)
{
    size_t kept = 0;
    for (size_t i = 0; i < options->input_count; i++) {
        size_t first = 0;
        while (first < kept && !is_same_file(options->inputs[first], options->inputs[i]))
            first++;
        if (first < kept)
            complain("skipping %s, which was already given", options->inputs[i]);
        else
            options->inputs[kept++] = options->inputs[i];
    }
    options->input_count = kept;
}

/* The path's last `depth` parts, or all of it. */
static const char *path_ending(const char *path, int depth)
{
    const char *start = path + strlen(path);
    while (start > path && (start[-1] != '/' || --depth > 0))
        start--;
    return start;
}

/* A report gets passed around, so it shows no more of a path than tells it from the others. */
static const char *distinct_ending(const report_options *options, size_t index)
{
    const char *path = options->inputs[index];
    for (int depth = 1;; depth++) {
        const char *ending = path_ending(path, depth);
        size_t alike = 0;
        for (size_t i = 0; i < options->input_count; i++)
            alike += strcmp(path_ending(options->inputs[i], depth), ending) == 0;
        if (alike == 1 || ending == path)
            return ending;
    }
}

/* Names every bad file, not just the first. */
static bool read_sources(const report_options *options, source *sources)
{
    bool all_read = true;
    for (size_t i = 0; i < options->input_count; i++) {
        text_copy_printable(sources[i].name, sizeof sources[i].name, distinct_ending(options, i));
        if (!read_json(options->inputs[i], &sources[i].stored)) {
            all_read = false;
        } else if (sources[i].stored.row_count == 0) {
            complain("%s holds no results", options->inputs[i]);
            all_read = false;
        }
    }
    return all_read;
}

static bool has_workload(const report *whole, const char *glob)
{
    for (size_t i = 0; i < whole->chart_count; i++)
        if (fnmatch(glob, whole->charts[i].work->workload, 0) == 0)
            return true;
    return false;
}

static bool has_all_wanted(const report *whole, const chart_choice *wanted)
{
    const selection *workloads = &wanted->workloads;
    for (size_t i = 0; i < workloads->pattern_count; i++) {
        if (!has_workload(whole, workloads->patterns[i])) {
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

typedef struct draft {
    const report_options *options;
    const report *whole;
} draft;

static void write_draft(FILE *stream, const void *content)
{
    const draft *made = content;
    made->options->write(stream, made->whole);
}

static bool write_report(const report_options *options, const report *whole)
{
    if (options->output)
        return replace_file_with(options->output, write_draft, &(draft){options, whole});
    options->write(stdout, whole);
    return true;
}

static bool make_report(report_options *options)
{
    drop_repeated_inputs(options);
    source *sources = must_allocate(options->input_count, sizeof(source));
    bool made = read_sources(options, sources);
    if (made) {
        report whole = report_collate(sources, options->input_count, &options->wanted);
        made = has_all_wanted(&whole, &options->wanted) && write_report(options, &whole);
        report_free(&whole);
    }
    for (size_t i = 0; i < options->input_count; i++)
        results_free(&sources[i].stored);
    free(sources);
    return made;
}

int command_report(int argc, char **argv)
{
    report_options options;
    const int ending = report_options_read(argc, argv, &options);
    const bool succeeded =
        ending == OPTION_HELP || (ending == OPTIONS_END && make_report(&options));
    report_options_free(&options);
    return succeeded ? EXIT_OK : EXIT_USAGE;
}
