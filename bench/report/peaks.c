/* wording.c and docs/report.md state these rules and numbers to the reader. */
#include "peaks.h"

#include "bench/cli/cli.h"

#include <math.h>
#include <string.h>

enum { FEW_FLOPS_A_BYTE = 1, MANY_FLOPS_A_BYTE = 64, BEYOND_CPU_CACHE = 128 << 20 };

bool only_moves_memory(const result *row)
{
    return row->bytes > 0 && row->flops <= FEW_FLOPS_A_BYTE * row->bytes;
}

static bool mostly_computes(const result *row)
{
    return row->flops > 0 && row->flops >= MANY_FLOPS_A_BYTE * row->bytes;
}

/* Only on a GPU does the benchmark rotate its operands to defeat the cache. */
static bool may_be_cached(const run *where, const result *row)
{
    return strcmp(where->device.kind, "gpu") != 0 && !(row->bytes >= BEYOND_CPU_CACHE);
}

/* A virtual machine's CPU may be just "AMD EPYC", so its units count too. PyTorch lists none. */
static bool is_same_hardware(const device_record *one, const device_record *other)
{
    return one->description[0] && strcmp(one->description, other->description) == 0 &&
           strcmp(one->kind, other->kind) == 0 && one->compute_units == other->compute_units &&
           (!one->units[0] || !other->units[0] || strcmp(one->units, other->units) == 0);
}

static compute_peak unmeasured_peak(const result *row)
{
    compute_peak made = {0};
    const bool is_default = strcmp(row->precision, "default") == 0;
    SET_TEXT(made.type, "%s%s%s", row->dtype, is_default ? "" : " ",
             is_default ? "" : row->precision);
    return made;
}

static peak *find_compute_peak(const run *where, const result *row)
{
    const compute_peak wanted = unmeasured_peak(row);
    for (size_t i = 0; i < where->compute_count; i++)
        if (strcmp(where->compute[i].type, wanted.type) == 0)
            return &where->compute[i].best;
    return NULL;
}

static double rate_of(double amount, const result *row)
{
    return amount / row->ms * 1e3;
}

static void raise_peak(peak *best, double amount, const source *file, const result *row)
{
    if (rate_of(amount, row) > best->rate)
        *best = (peak){row, file, rate_of(amount, row)};
}

/* A peak exists only where some work presses on it: an add says nothing about arithmetic. */
static void establish_peaks(run *where, const source *file, const result *row)
{
    if (only_moves_memory(row) && !may_be_cached(where, row))
        raise_peak(&where->memory, row->bytes, file, row);
    if (mostly_computes(row) && !find_compute_peak(where, row)) {
        where->compute = must_grow(where->compute, where->compute_count, sizeof(compute_peak));
        where->compute[where->compute_count++] = unmeasured_peak(row);
    }
}

static void raise_peaks(run *where, const source *file, const result *row)
{
    if (where->memory.row && !may_be_cached(where, row))
        raise_peak(&where->memory, row->bytes, file, row);
    peak *compute = find_compute_peak(where, row);
    if (compute)
        raise_peak(compute, row->flops, file, row);
}

static void visit_good_rows(run *where, const run *runs, size_t count,
                            void (*visit)(run *, const source *, const result *))
{
    for (const run *other = runs; other < runs + count; other++) {
        if (other != where && !is_same_hardware(&where->device, &other->device))
            continue;
        const results *all = &other->file->stored;
        for (const result *row = all->rows; row != all->rows + all->row_count; row++)
            if (row->status == OUTCOME_OK && strcmp(row->device, other->device.name) == 0)
                visit(where, other->file, row);
    }
}

void measure_peaks(run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        visit_good_rows(&runs[i], runs, count, establish_peaks);
        visit_good_rows(&runs[i], runs, count, raise_peaks);
    }
}

static double share_of(const peak *best, double amount, const result *row)
{
    return best->row ? rate_of(amount, row) / best->rate : NAN;
}

void hold_to_peaks(line *shown)
{
    const run *where = shown->where;
    const result *row = shown->row;
    shown->share = NAN;
    if (!result_is_timed(row))
        return;
    const peak *compute_best = find_compute_peak(where, row);
    const double compute = compute_best ? share_of(compute_best, row->flops, row) : NAN;
    const double memory = share_of(&where->memory, row->bytes, row);
    if ((isnan(compute) && !only_moves_memory(row)) || (isnan(memory) && !mostly_computes(row)))
        return;
    shown->share = fmax(compute, memory);
    if (isnan(memory) || compute >= memory) {
        shown->bound = LIMIT_COMPUTE;
        shown->sets_peak = compute_best && compute_best->row == row;
    } else {
        shown->bound = may_be_cached(where, row) ? LIMIT_CACHED_MEMORY : LIMIT_MEMORY;
        shown->sets_peak = where->memory.row == row;
    }
}

const char *limit_name(limit bound)
{
    static const char *const names[] = {[LIMIT_UNKNOWN] = "",
                                        [LIMIT_COMPUTE] = "compute",
                                        [LIMIT_MEMORY] = "memory",
                                        [LIMIT_CACHED_MEMORY] = "memory or cache"};
    return names[bound];
}
