#include "bench/cli/cli.h"
#include "output.h"

#include <string.h>

static bool differ(const char *one, const char *other)
{
    return strcmp(one, other) != 0;
}

static const result *find_repeat(const results *fresh, const char *device, const result *stored)
{
    for (size_t i = 0; i < fresh->row_count; i++)
        if (!differ(fresh->rows[i].device, device) &&
            !differ(fresh->rows[i].implementation, stored->implementation) &&
            results_did_identical_work(&fresh->rows[i], stored))
            return &fresh->rows[i];
    return NULL;
}

static void print_change(FILE *stream, const char *what, const char *stored, const char *fresh)
{
    if (differ(stored, fresh))
        fprintf(stream, "  The %s differs: stored \"%s\", now \"%s\".\n", what, stored, fresh);
}

static void print_peer_changes(FILE *stream, const results *stored, const results *fresh,
                               pairing devices)
{
    for (size_t i = 0; i < stored->peer_count; i++) {
        const peer_record *before = &stored->peers[i];
        for (size_t j = 0; j < fresh->peer_count; j++) {
            const peer_record *now = &fresh->peers[j];
            if (differ(before->device, devices.stored->name) ||
                differ(now->device, devices.fresh->name) || differ(before->name, now->name))
                continue;
            print_change(stream, now->name, before->version,
                         now->status == OUTCOME_OK ? now->version : outcome_name(now->status));
            if (before->status == OUTCOME_OK && now->status == OUTCOME_OK)
                print_change(stream, now->name, before->note, now->note);
        }
    }
}

static void print_differences(FILE *stream, const results *stored, const results *fresh,
                              pairing devices)
{
    fprintf(stream, "\n%s: %s, against results of Portile %s from %s\n", devices.fresh->name,
            devices.fresh->description, stored->host.portile_version, stored->host.date);
    print_change(stream, "hardware", devices.stored->description, devices.fresh->description);
    if (devices.stored->compute_units > 0 &&
        devices.stored->compute_units != devices.fresh->compute_units)
        fprintf(stream, "  The hardware differs: stored %.0f compute units, now %.0f.\n",
                devices.stored->compute_units, devices.fresh->compute_units);
    print_change(stream, "driver", devices.stored->driver, devices.fresh->driver);
    print_change(stream, "list of units", devices.stored->units, devices.fresh->units);
    print_peer_changes(stream, stored, fresh, devices);
}

static void print_line(FILE *stream, const results *stored, const result *before,
                       const results *fresh, const result *now)
{
    char label[96];
    const bool is_default = !differ(before->precision, "default");
    SET_TEXT(label, "%s%s%s%s", before->workload, is_default ? "" : " ",
             is_default ? "" : before->precision, differ(before->size, "small") ? "" : " small");
    fprintf(stream, "%-22s %-8s %-5s %10s ", label, before->implementation, before->dtype,
            time_cell(before->ms).text);
    if (!now)
        fprintf(stream, "%10s  this run has no identical work\n", "-");
    else if (!result_is_timed(now))
        fprintf(stream, "%10s  %s\n", outcome_name(now->status), now->note);
    else
        fprintf(stream, "%10s %8s %13s %12s\n", time_cell(now->ms).text,
                ratio_cell(before->ms / now->ms, true).text,
                ratio_cell(result_ratio(stored, before), before->same_work).text,
                ratio_cell(result_ratio(fresh, now), now->same_work).text);
}

void print_comparison(FILE *stream, const results *stored, const results *fresh, pairing devices,
                      const selection *wanted)
{
    print_differences(stream, stored, fresh, devices);
    fprintf(stream, "\n%-37s %10s %10s %8s %13s %12s\n", "", "stored ms", "fresh ms", "speed",
            "stored ratio", "fresh ratio");
    for (size_t i = 0; i < stored->row_count; i++) {
        const result *before = &stored->rows[i];
        if (!differ(before->device, devices.stored->name) && result_is_timed(before) &&
            selection_includes(wanted, before->workload))
            print_line(stream, stored, before, fresh,
                       find_repeat(fresh, devices.fresh->name, before));
    }
    fputs("\nSpeed is the stored time over the fresh one, so above 1 this run is faster.\n",
          stream);
}
