/* How Portile did on each shape set as a whole. */
#include "bench/cli/cli.h"
#include "bench/harness/shape_sets.h"
#include "output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct standing {
    const result *ours;
    double ratio;
} standing;

/* To the fastest peer that did the same work; NaN if none did. */
static double ratio_to_best(const results *all, const result *ours)
{
    double ratio = NAN;
    for (size_t i = 0; i < all->row_count; i++)
        if (all->rows[i].same_work && results_ran_side_by_side(&all->rows[i], ours))
            ratio = fmin(ratio, result_ratio(all, &all->rows[i]));
    return ratio;
}

static int compare_ratios(const void *left, const void *right)
{
    const standing *one = left, *other = right;
    return (one->ratio > other->ratio) - (one->ratio < other->ratio);
}

static void print_set(FILE *stream, const results *all, const char *device, const char *set)
{
    standing *members = NULL;
    size_t count = 0;
    for (size_t i = 0; i < all->row_count; i++) {
        const result *row = &all->rows[i];
        if (!result_is_ours(row) || shape_set_of(row->workload) != set ||
            strcmp(row->device, device) != 0)
            continue;
        const double ratio = ratio_to_best(all, row);
        if (isnan(ratio))
            continue;
        members = must_grow(members, count, sizeof *members);
        members[count++] = (standing){row, ratio};
    }
    if (count == 0)
        return;
    qsort(members, count, sizeof *members, compare_ratios);
    const double median = (members[(count - 1) / 2].ratio + members[count / 2].ratio) / 2;
    fprintf(stream, "\n%s-* on %s, %zu beside the best peer: median %s, worst %s\n  at %s: %s\n",
            set, device, count, ratio_cell(median, true).text,
            ratio_cell(members[0].ratio, true).text, members[0].ours->workload,
            members[0].ours->shape);
    free(members);
}

void print_set_summaries(FILE *stream, const results *all)
{
    for (size_t d = 0; d < all->device_count; d++)
        for (int set = 0; set < SHAPE_SET_COUNT; set++)
            print_set(stream, all, all->devices[d].name, shape_set_names[set]);
}
