#include "wording.h"

#include "bench/cli/cli.h"
#include "peaks.h"

#include <math.h>
#include <string.h>

const definition definitions[] = {
    {"Speed", "From the median time of one call. A chart holds one workload at one shape, type and "
              "precision, and its bars share a linear scale: twice as long is twice as fast. Where "
              "a device's bars are too short to compare, faint ones repeat them magnified. A "
              "skipped, refused, failed or wrong run has no speed."},
    {"Stand-in", "Where a library can't do the workload, it does the nearest thing, such as f32 "
                 "in place of f16, or a dense product in place of a sparse one. That is other "
                 "work, so its bar is hollow and its figures are in [brackets]."},
    {"Ratio to CLBlast", "CLBlast's time over the row's, on the same device in the same file, so "
                         "above 1 the row is faster. Tuned CLBlast had parameters from its own "
                         "tuner. Untuned, it ran as installed, which may be much slower."},
    {"Portile's lead", "The row's time over Portile's, likewise. Below 1, Portile is slower."},
    {"Error", "The relative Frobenius error of a sample of the result, against f64. An inaccurate "
              "row was timed, but is outside the bound that Portile must meet."},
    {"Measured peak",
     "The best rate that any implementation reached within the error bound on that hardware, in "
     "these files. It is not the maker's figure: the best row has 100% by definition, and the "
     "hardware may have more to give. There is a compute peak for each type and precision that ran "
     "work of at least 64 operations a byte, and a memory peak if work of at most 1 operation a "
     "byte ran. Only on a GPU is the cache defeated, so elsewhere work under 128 MiB never sets "
     "the memory peak."},
    {"Share of peak",
     "The larger of the row's operations a second over the compute peak of its type, and its bytes "
     "a second over the memory peak, marked with which it is. Work that may fit in a cache can "
     "pass 100%. There is no share where a peak that could limit the work wasn't measured."},
    {NULL, NULL}};

/* Adds `part`, if there is any, with `joint` before it unless it comes first. */
static void append(phrase *to, const char *joint, const char *part)
{
    const size_t used = strlen(to->text);
    if (*part)
        format_text(to->text + used, sizeof to->text - used, "%s%s", used > 0 ? joint : "", part);
}

/* Three digits or more, and an exponent only for the absurd. */
static figure number(double value, const char *unit, bool same_work)
{
    figure made = {""};
    if (!isfinite(value))
        return made;
    const bool is_ordinary = value >= 1e-5 && value < 1e9;
    const int decimals = is_ordinary ? (int)fmax(0, 2 - floor(log10(value * 1.0005))) : 3;
    SET_TEXT(made.text, is_ordinary ? "%s%.*f%s%s" : "%s%.*g%s%s", same_work ? "" : "[", decimals,
             value, unit, same_work ? "" : "]");
    return made;
}

static figure rate(double per_second, bool of_bytes)
{
    if (per_second >= 1e12)
        return number(per_second / 1e12, of_bytes ? " TB/s" : " TFLOP/s", true);
    return number(per_second / 1e9, of_bytes ? " GB/s" : " GFLOP/s", true);
}

phrase chart_title(const chart *group)
{
    phrase made = {""};
    append(&made, "", group->work->workload);
    if (strcmp(group->work->precision, "default") != 0)
        append(&made, ", ", group->work->precision);
    if (strcmp(group->work->size, "full") != 0)
        append(&made, ", ", group->work->size);
    return made;
}

phrase chart_work(const chart *group)
{
    const result *row = group->work;
    phrase made;
    SET_TEXT(made.text, "%s%s %s, %s", row->same_work ? "" : "only a stand-in: ", row->operation,
             row->dtype, row->shape);
    return made;
}

phrase run_title(const run *where)
{
    const device_record *device = &where->device;
    phrase made;
    SET_TEXT(made.text, "%s", device->description[0] ? device->description : device->name);
    if (strcmp(device->kind, "cpu") == 0 && device->compute_units > 0) {
        figure threads;
        SET_TEXT(threads.text, "%g thread%s", device->compute_units,
                 device->compute_units == 1 ? "" : "s");
        append(&made, ", ", threads.text);
    }
    return made;
}

phrase run_origin(const run *where)
{
    phrase made;
    SET_TEXT(made.text, "%s in %s", where->device.name, where->file->name);
    return made;
}

static phrase describe_peak(const peak *best, bool of_bytes)
{
    phrase made = {"not measured"};
    if (best->row)
        SET_TEXT(made.text, "%s (%s, %s%s, in %s)", rate(best->rate, of_bytes).text,
                 best->row->implementation, best->row->same_work ? "" : "standing in for ",
                 best->row->workload, best->file->name);
    return made;
}

static phrase describe_peer(const peer_record *peer)
{
    phrase made;
    SET_TEXT(made.text, "%s", peer->name);
    append(&made, " ", peer->status == OUTCOME_OK ? peer->version : peer->status_name);
    append(&made, ": ", peer->note);
    return made;
}

void write_facts(FILE *stream, const run *where, fact_writer *put)
{
    for (size_t i = 0; i < where->compute_count; i++) {
        figure label;
        SET_TEXT(label.text, "Peak, %s", where->compute[i].type);
        put(stream, label.text, describe_peak(&where->compute[i].best, false).text);
    }
    put(stream, "Peak, memory", describe_peak(&where->memory, true).text);
    const results *all = &where->file->stored;
    for (size_t i = 0; i < all->peer_count; i++)
        if (strcmp(all->peers[i].device, where->device.name) == 0)
            put(stream, "Peer", describe_peer(&all->peers[i]).text);
    const char *const facts[][2] = {{"Units", where->device.units},
                                    {"Driver", where->device.driver},
                                    {"Also", where->device.other_fields},
                                    {"Host", all->host.cpu},
                                    {"System", all->host.os},
                                    {"Also", all->other_fields},
                                    {"Portile", all->host.portile_version},
                                    {"Date", all->host.date}};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (facts[i][1][0])
            put(stream, facts[i][0], facts[i][1]);
}

/* Such as "f32 stand-in" or "dense f32 stand-in". */
static figure name_stand_in(const result *asked, const result *row)
{
    static const char *const sparse_operations[] = {"sdd", "dsd", "dds"};
    const char *kind = strcmp(asked->operation, row->operation) != 0 ? row->operation : "";
    for (size_t i = 0; i < COUNT_OF(sparse_operations); i++)
        if (strcmp(asked->operation, sparse_operations[i]) == 0 && strcmp(kind, "matmul") == 0)
            kind = "dense";
    const char *dtype = strcmp(asked->dtype, row->dtype) != 0 ? row->dtype : "";
    figure made;
    SET_TEXT(made.text, "%s%s%s%sstand-in", kind, *kind ? " " : "", dtype, *dtype ? " " : "");
    return made;
}

static figure name_speed(const chart *group, const result *row)
{
    figure made = {""};
    const bool of_bytes = only_moves_memory(row) || !(row->flops > 0);
    const double amount = of_bytes ? row->bytes : row->flops;
    if (!result_is_timed(row))
        SET_TEXT(made.text, "%s", row->status_name);
    else if (!row->same_work)
        made = name_stand_in(group->work, row);
    else if (amount > 0)
        made = rate(amount / row->ms * 1e3, of_bytes);
    return made;
}

static const char *name_tuning(const result *row)
{
    return result_is_tuned(row) ? "tuned" : "untuned";
}

line_wording word_line(const chart *group, const line *shown)
{
    const result *row = shown->row;
    const ratio *to_clblast = &shown->to_clblast;
    line_wording made = {.speed = name_speed(group, row),
                         .time =
                             number(result_is_timed(row) ? row->ms : NAN, " ms", row->same_work),
                         .to_clblast = number(to_clblast->value, "×", to_clblast->same_work),
                         .lead = number(shown->lead.value, "×", shown->lead.same_work)};
    const result *baseline = to_clblast->baseline;
    if (baseline && baseline->same_work)
        SET_TEXT(made.baseline.text, "%s", name_tuning(baseline));
    else if (baseline)
        SET_TEXT(made.baseline.text, "%s, %s", name_stand_in(group->work, baseline).text,
                 name_tuning(baseline));
    if (strcmp(row->implementation, "clblast") == 0 && result_is_timed(row))
        SET_TEXT(made.tuning.text, "%s", name_tuning(row));
    if (isfinite(row->rel_error))
        SET_TEXT(made.error.text, "%.1e", row->rel_error);
    if (isfinite(shown->share))
        SET_TEXT(made.share.text, row->same_work ? "%.*f%%" : "[%.*f%%]",
                 shown->share < 0.0995 ? 1 : 0, 100 * shown->share);
    SET_TEXT(made.bound.text, shown->sets_peak ? "is the %s peak" : "%s", limit_name(shown->bound));
    append(&made.remarks, "", row->status == OUTCOME_INACCURATE ? row->status_name : "");
    append(&made.remarks, ": ", row->note);
    append(&made.remarks, "; ", row->other_fields);
    return made;
}
