/* One record for each row, for spreadsheets and scripts. */
#include "report.h"

#include <math.h>
#include <string.h>

/* The header and the records come from the same list of fields, so they can't drift apart. */
typedef struct record {
    FILE *stream;
    bool is_header;
    const char *separator;
} record;

/* Says whether the value should follow. */
static bool begin_field(record *into, const char *name)
{
    fprintf(into->stream, "%s%s", into->separator, into->is_header ? name : "");
    into->separator = ",";
    return !into->is_header;
}

static void put_text(record *into, const char *name, const char *text)
{
    if (!begin_field(into, name) || !*text)
        return;
    /* A spreadsheet runs a formula even from inside quotes, but not after an apostrophe. */
    const char first = text[strspn(text, " ")];
    fputs(first && strchr("=+-@", first) ? "\"'" : "\"", into->stream);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', into->stream);
        fputc(*text, into->stream);
    }
    fputc('"', into->stream);
}

static void put_number(record *into, const char *name, double value)
{
    if (begin_field(into, name) && isfinite(value))
        fprintf(into->stream, "%.6g", value);
}

/* Two columns, so that no sum or sort mixes identical work with a stand-in. */
static void put_ratio(record *into, const char *name, const char *other_work_name, ratio shown)
{
    put_number(into, name, shown.same_work ? shown.value : NAN);
    put_number(into, other_work_name, shown.same_work ? NAN : shown.value);
}

static void put_record(record into, const chart *group, const line *shown)
{
    const result *row = shown->row;
    const bool is_timed = result_is_timed(row);
    const double ms = is_timed ? row->ms : NAN;
    const bool is_tuned = shown->to_clblast.baseline && result_is_tuned(shown->to_clblast.baseline);
    const ratio none = {.value = NAN};
    put_text(&into, "file", shown->where->file->name);
    put_text(&into, "device", row->device);
    put_text(&into, "description", shown->where->device.description);
    put_text(&into, "workload", row->workload);
    put_text(&into, "workload_shape", group->work->same_work ? group->work->shape : "");
    put_text(&into, "size", row->size);
    put_text(&into, "precision", row->precision);
    put_text(&into, "implementation", row->implementation);
    put_text(&into, "kernel", row->kernel);
    put_text(&into, "operation", row->operation);
    put_text(&into, "shape", row->shape);
    put_text(&into, "dtype", row->dtype);
    put_text(&into, "same_work", row->same_work ? "true" : "false");
    put_text(&into, "status", row->status_name);
    put_number(&into, "ms", ms);
    put_number(&into, "ms_min", is_timed ? row->ms_min : NAN);
    put_number(&into, "ms_max", is_timed ? row->ms_max : NAN);
    put_number(&into, "gflop_per_s", row->flops / ms / 1e6);
    put_number(&into, "gb_per_s", row->bytes / ms / 1e6);
    put_number(&into, "rel_error", row->rel_error);
    put_ratio(&into, "ratio_to_untuned_clblast", "ratio_to_untuned_clblast_other_work",
              is_tuned ? none : shown->to_clblast);
    put_ratio(&into, "portile_lead", "portile_lead_other_work", shown->lead);
    /* Always empty: a column keeps its name and place for good. */
    put_text(&into, "share_of_peak", "");
    put_text(&into, "bound", "");
    put_text(&into, "note", row->note);
    put_text(&into, "other_fields", row->other_fields);
    put_ratio(&into, "ratio_to_tuned_clblast", "ratio_to_tuned_clblast_other_work",
              is_tuned ? shown->to_clblast : none);
    fputc('\n', into.stream);
}

void write_csv(FILE *stream, const report *whole)
{
    for (size_t c = 0; c < whole->chart_count; c++) {
        const chart *group = &whole->charts[c];
        if (c == 0)
            put_record((record){stream, true, ""}, group, group->lines);
        for (size_t i = 0; i < group->line_count; i++)
            put_record((record){stream, false, ""}, group, &group->lines[i]);
    }
}
