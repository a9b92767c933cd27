#include "wording.h"

#include "bench/cli/cli.h"

#include <math.h>
#include <string.h>

const char summary_introduction[] =
    "Portile's speed, and its lead over the fastest library that did the same work beside it. "
    "Above 1×, Portile is faster. A lead in [brackets] is over a stand-in, which did other work. "
    "Devices may have run different shapes, so each cell names its workload.";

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
    SET_TEXT(made.text, "%s%s", where->file->is_yours ? "Yours: " : "",
             device->description[0] ? device->description : device->name);
    const size_t used = strlen(made.text);
    if (strcmp(device->kind, "cpu") == 0 && device->compute_units > 0)
        format_text(made.text + used, sizeof made.text - used, ", %g thread%s",
                    device->compute_units, device->compute_units == 1 ? "" : "s");
    return made;
}

phrase run_origin(const run *where)
{
    phrase made;
    SET_TEXT(made.text, "%s in %s", where->device.name, where->file->name);
    return made;
}

phrase summary_origin(const run *where)
{
    phrase made = run_origin(where);
    if (where->file->is_published)
        SET_TEXT(made.text, "%s", strcmp(where->device.name, "cpu") == 0 ? "native" : "OpenCL");
    const char *best_unit = strrchr(where->device.units, ' ');
    append(&made, ", units up to ", best_unit ? best_unit + 1 : where->device.units);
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
    const char *kind = strcmp(asked->operation, row->operation) != 0 ? row->operation : "";
    if (strcmp(kind, "matmul") == 0 && strstr("sdd dsd dds", asked->operation))
        kind = "dense";
    const char *dtype = strcmp(asked->dtype, row->dtype) != 0 ? row->dtype : "";
    figure made;
    SET_TEXT(made.text, "%s%s%s%sstand-in", kind, *kind ? " " : "", dtype, *dtype ? " " : "");
    return made;
}

static figure name_speed(const chart *group, const result *row)
{
    figure made = {""};
    const bool of_bytes = row->flops <= row->bytes || !(row->flops > 0);
    const double giga = (of_bytes ? row->bytes : row->flops) / row->ms / 1e6;
    if (!result_is_timed(row))
        SET_TEXT(made.text, "%s", row->status_name);
    else if (!row->same_work)
        made = name_stand_in(group->work, row);
    else if (giga >= 1e3)
        made = number(giga / 1e3, of_bytes ? " TB/s" : " TFLOP/s", true);
    else if (giga > 0)
        made = number(giga, of_bytes ? " GB/s" : " GFLOP/s", true);
    return made;
}

/* Such as "cublas" or "tuned clblast, f32 stand-in", or the same without the name. */
static phrase name_peer(const result *asked, const result *row, bool has_name)
{
    phrase whole = {""};
    if (strcmp(row->implementation, "clblast") == 0)
        append(&whole, "", result_is_tuned(row) ? "tuned" : "untuned");
    append(&whole, " ", has_name ? row->implementation : "");
    append(&whole, ", ", row->same_work ? "" : name_stand_in(asked, row).text);
    return whole;
}

line_wording word_line(const chart *group, const line *shown)
{
    const result *row = shown->row, *peer = shown->best_peer;
    const ratio *to_clblast = &shown->to_clblast;
    line_wording made = {.speed = name_speed(group, row),
                         .time =
                             number(result_is_timed(row) ? row->ms : NAN, " ms", row->same_work),
                         .to_clblast = number(to_clblast->value, "×", to_clblast->same_work),
                         .lead = number(shown->lead.value, "×", shown->lead.same_work),
                         .best_peer = {"no peer"}};
    if (to_clblast->baseline)
        made.baseline = name_peer(group->work, to_clblast->baseline, false);
    if (strcmp(row->implementation, "clblast") == 0 && result_is_timed(row))
        SET_TEXT(made.tuning.text, "%s", result_is_tuned(row) ? "tuned" : "untuned");
    if (peer) {
        made.best_lead = number(peer->ms / row->ms, "×", peer->same_work && row->same_work);
        made.best_peer = name_peer(group->work, peer, true);
    }
    if (isfinite(row->rel_error))
        SET_TEXT(made.error.text, "%.1e", row->rel_error);
    append(&made.remarks, "", row->status == OUTCOME_INACCURATE ? row->status_name : "");
    append(&made.remarks, ": ", row->note);
    append(&made.remarks, "; ", row->other_fields);
    return made;
}
