#include "bench/cli/cli.h"
#include "output.h"

#include <math.h>
#include <string.h>

cell time_cell(double ms)
{
    cell made = {"-"};
    if (isfinite(ms))
        SET_TEXT(made.text, "%.*f", ms > 0 ? (int)fmax(0, 3 - floor(log10(ms))) : 0, ms);
    return made;
}

cell ratio_cell(double ratio, bool same_work)
{
    cell made = {"-"};
    if (isfinite(ratio))
        SET_TEXT(made.text, "%s%.2fx%s", same_work ? "" : "[", ratio, same_work ? "" : "]");
    return made;
}

static cell rate_cell(const result *row)
{
    const double giga = (row->moves_memory ? row->bytes : row->flops) / row->ms / 1e6;
    cell made;
    if (row->moves_memory)
        SET_TEXT(made.text, "%.1f GB/s   ", giga);
    else if (giga >= 1e4)
        SET_TEXT(made.text, "%.1f TFLOP/s", giga / 1e3);
    else
        SET_TEXT(made.text, "%.1f GFLOP/s", giga);
    return made;
}

static void print_device(FILE *stream, const results *all, const device_record *device)
{
    fprintf(stream, "\n%s: %s", device->name, device->description);
    if (device->driver[0])
        fprintf(stream, " (%s)\n", device->driver);
    else
        fprintf(stream, " (%.0f threads)\n", device->compute_units);
    for (size_t i = 0; i < all->peer_count; i++) {
        const peer_record *peer = &all->peers[i];
        if (strcmp(peer->device, device->name) != 0)
            continue;
        fprintf(stream, "  peer %s: %s%s%s\n", peer->name,
                peer->status == OUTCOME_OK ? peer->version : outcome_name(peer->status),
                peer->note[0] ? ", " : "", peer->note);
    }
    fprintf(stream, "\n%-13s %10s %15s %8s %9s  %s\n", "", "time, ms", "rate", "error", "ratio",
            "kernel");
}

static void print_heading(FILE *stream, const result *row)
{
    const bool is_default = strcmp(row->precision, "default") == 0;
    fprintf(stream, "%s: %s %s%s%s, %s%s\n", row->workload, row->operation, row->dtype,
            is_default ? "" : " ", is_default ? "" : row->precision, row->shape,
            strcmp(row->size, "small") == 0 ? " (smaller than standard)" : "");
}

static void print_row(FILE *stream, const results *all, const result *row)
{
    if (isnan(row->ms)) {
        fprintf(stream, "  %-11s %10s  %s\n", row->implementation, outcome_name(row->status),
                row->note);
        return;
    }
    fprintf(stream, "  %-11s %10s %15s %8.1e %9s  %s", row->implementation, time_cell(row->ms).text,
            rate_cell(row).text, row->rel_error,
            ratio_cell(result_ratio(all, row), row->same_work).text, row->kernel);
    if (row->status != OUTCOME_OK)
        fprintf(stream, "; %s", row->status == OUTCOME_WRONG ? "WRONG" : outcome_name(row->status));
    fprintf(stream, "%s%s\n", row->note[0] ? "; " : "", row->note);
}

void print_table(FILE *stream, const results *all)
{
    for (size_t d = 0; d < all->device_count; d++) {
        print_device(stream, all, &all->devices[d]);
        for (size_t i = 0; i < all->row_count; i++) {
            const result *row = &all->rows[i];
            /* A missing peer has been named once, above. */
            if (strcmp(row->device, all->devices[d].name) != 0 || row->status == OUTCOME_MISSING)
                continue;
            if (result_is_ours(row))
                print_heading(stream, row);
            print_row(stream, all, row);
        }
    }
    fputs("\nTimes are medians, and errors are relative to f64. A ratio is the peer's time over\n"
          "Portile's, so above 1 Portile is faster. In [brackets], the peer did other work.\n",
          stream);
}
