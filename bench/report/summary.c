/* The table that opens a report: each device's figure for a few headline workloads. */
#include "bench/cli/cli.h"
#include "report.h"

#include <string.h>

/* A CPU runs smaller shapes than a GPU, so each headline has several. The first that a device ran
 * is shown, however it fared. docs/report.md lists them. */
const struct headline headlines[HEADLINE_COUNT] = {
    {"Attention",
     {"attention-d128", "attention-cpu-bf16", "attention-cpu-f32", "attention-d128-causal"}},
    {"f16 GEMM", {"gemm-f16-4096", "gemm-f16-2048", "gemm-f16-1024"}},
    {"f32 GEMM", {"gemm-f32-4096", "gemm-f32-2048", "gemm-f32-1024"}},
    {"Block-sparse", {"dsd-b128", "dsd-b64", "dsd-b32"}},
    {"k_cross_mm", {"kcross"}}};

/* A virtual machine's CPU may be just "AMD EPYC", so its units count too. They also set apart a run
 * that was held to plainer units. */
static bool is_same_hardware(const device_record *one, const device_record *other)
{
    return strcmp(one->description, other->description) == 0 &&
           one->compute_units == other->compute_units && strcmp(one->units, other->units) == 0;
}

/* The reader's files may be from before and after a change, so only published ones are merged. */
static summary_row *row_for(report *whole, const run *where)
{
    for (size_t i = 0; i < whole->summary_count; i++) {
        const run *known = whole->summary[i].where;
        if (known == where || (known->file->is_published && where->file->is_published &&
                               is_same_hardware(&known->device, &where->device)))
            return &whole->summary[i];
    }
    whole->summary = must_grow(whole->summary, whole->summary_count, sizeof(summary_row));
    whole->summary[whole->summary_count].where = where;
    return &whole->summary[whole->summary_count++];
}

/* Of two files with one workload, that with the better peer is shown, or else the later. */
static bool replaces(const line *one, const line *other)
{
    if (one->best_peer || other->best_peer)
        return is_better_peer(one->best_peer, other->best_peer);
    return strcmp(one->where->file->stored.host.date, other->where->file->stored.host.date) > 0;
}

static void offer_chart(report *whole, const chart *group, size_t column, bool of_published)
{
    for (const line *ours = group->lines; ours < group->lines + group->line_count; ours++) {
        if (ours->where->file->is_published != of_published || !result_is_ours(ours->row) ||
            ours->row->status == OUTCOME_SKIPPED)
            continue;
        summary_row *row = row_for(whole, ours->where);
        if (!row->lines[column] ||
            (row->charts[column] == group && replaces(ours, row->lines[column]))) {
            row->charts[column] = group;
            row->lines[column] = ours;
        }
    }
}

/* The reader's rows come first. Charts have the full size and the default precision first. */
void summarise(report *whole)
{
    for (int of_published = 0; of_published < 2; of_published++)
        for (size_t column = 0; column < HEADLINE_COUNT; column++)
            for (const char *const *name = headlines[column].workloads; *name; name++)
                for (size_t i = 0; i < whole->chart_count; i++)
                    if (strcmp(*name, whole->charts[i].work->workload) == 0)
                        offer_chart(whole, &whole->charts[i], column, of_published);
}
