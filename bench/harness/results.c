#include "results.h"

#include "bench/cli/cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *const outcome_names[] = {
    [OUTCOME_OK] = "ok",           [OUTCOME_INACCURATE] = "inaccurate",
    [OUTCOME_WRONG] = "wrong",     [OUTCOME_FAILED] = "failed",
    [OUTCOME_REFUSED] = "refused", [OUTCOME_MISSING] = "missing",
    [OUTCOME_SKIPPED] = "skipped"};

const char *outcome_name(outcome status)
{
    return outcome_names[status];
}

outcome outcome_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(outcome_names); i++)
        if (strcmp(name, outcome_names[i]) == 0)
            return (outcome)i;
    return OUTCOME_SKIPPED;
}

device_record *results_add_device(results *all)
{
    all->devices = must_grow(all->devices, all->device_count, sizeof *all->devices);
    return &all->devices[all->device_count++];
}

peer_record *results_add_peer(results *all)
{
    all->peers = must_grow(all->peers, all->peer_count, sizeof *all->peers);
    return &all->peers[all->peer_count++];
}

result *results_add_row(results *all)
{
    all->rows = must_grow(all->rows, all->row_count, sizeof *all->rows);
    return &all->rows[all->row_count++];
}

void results_free(results *all)
{
    free(all->devices);
    free(all->peers);
    free(all->rows);
}

bool result_is_ours(const result *row)
{
    return strcmp(row->implementation, "portile") == 0;
}

bool result_is_tuned(const result *row)
{
    return strstr(row->kernel, " tuned") != NULL;
}

bool result_is_timed(const result *row)
{
    return (row->status == OUTCOME_OK || row->status == OUTCOME_INACCURATE) && row->ms > 0;
}

bool results_ran_side_by_side(const result *one, const result *other)
{
    return strcmp(one->device, other->device) == 0 && strcmp(one->workload, other->workload) == 0 &&
           strcmp(one->size, other->size) == 0 && strcmp(one->precision, other->precision) == 0;
}

bool results_did_identical_work(const result *one, const result *other)
{
    return strcmp(one->workload, other->workload) == 0 &&
           strcmp(one->operation, other->operation) == 0 && strcmp(one->shape, other->shape) == 0 &&
           strcmp(one->dtype, other->dtype) == 0 && strcmp(one->precision, other->precision) == 0;
}

double result_ratio(const results *all, const result *row)
{
    if (result_is_ours(row) || !result_is_timed(row))
        return NAN;
    for (size_t i = 0; i < all->row_count; i++) {
        const result *ours = &all->rows[i];
        if (result_is_ours(ours) && result_is_timed(ours) && results_ran_side_by_side(ours, row))
            return row->ms / ours->ms;
    }
    return NAN;
}
