#include "cases.h"

#include "bench/cli/cli.h"
#include "bench/system/system.h"
#include "shape_sets.h"

#include <string.h>

/* One size is enough to show the fast path. */
#define SHOWS_TF32 "gemm-f32-4096"

bool selection_read_workload(const char *pattern, void *into)
{
    selection *wanted = into;
    wanted->patterns = must_grow(wanted->patterns, wanted->pattern_count, sizeof pattern);
    wanted->patterns[wanted->pattern_count++] = pattern;
    return true;
}

bool selection_read_size(const char *name, void *into)
{
    static const char *const names[] = {
        [SIZE_AUTO] = "auto", [SIZE_FULL] = "full", [SIZE_SMALL] = "small"};
    selection *wanted = into;
    for (wanted->size = SIZE_AUTO; wanted->size < COUNT_OF(names); wanted->size++)
        if (strcmp(name, names[wanted->size]) == 0)
            return true;
    complain("--size takes auto, full or small, not '%s'", name);
    return false;
}

bool selection_read_precision(const char *name, void *into)
{
    selection *wanted = into;
    wanted->has_precision = precision_from_name(name, &wanted->precision);
    if (!wanted->has_precision)
        complain("--precision takes default, ieee or tf32, not '%s'", name);
    return wanted->has_precision;
}

/* The shape sets would double the length of a run, so a glob must start with a set's name. */
static bool glob_selects(const char *glob, const char *name)
{
    return matches_glob(glob, name) && shape_set_of(glob) == shape_set_of(name);
}

static bool is_selected(const selection *wanted, const char *name)
{
    for (size_t i = 0; i < wanted->pattern_count; i++)
        if (glob_selects(wanted->patterns[i], name))
            return true;
    return wanted->pattern_count == 0 && !shape_set_of(name);
}

static bool matches_standard(const char *glob)
{
    for (size_t i = 0; workload_at(i); i++)
        if (glob_selects(glob, workload_at(i)->name))
            return true;
    return false;
}

bool selection_is_valid(const selection *wanted)
{
    for (size_t i = 0; i < wanted->pattern_count; i++) {
        workload named;
        if (!matches_standard(wanted->patterns[i]) && !workload_find(wanted->patterns[i], &named)) {
            complain("no workload matches '%s'; see 'portile bench --list', or use "
                     "gemm-TYPE-N, gemm-TYPE-MxNxK or softmax-TYPE-MxN with f32, f16 or bf16 "
                     "(softmax in f16 has N up to %d)",
                     wanted->patterns[i], LONGEST_F16_ROW);
            return false;
        }
    }
    return true;
}

bool selection_includes(const selection *wanted, const char *name)
{
    for (size_t i = 0; i < wanted->pattern_count; i++)
        if (matches_glob(wanted->patterns[i], name))
            return true;
    return wanted->pattern_count == 0;
}

static bool is_named_exactly(const selection *wanted, const char *name)
{
    for (size_t i = 0; i < wanted->pattern_count; i++)
        if (strcmp(wanted->patterns[i], name) == 0)
            return true;
    return false;
}

static bool has_smaller_size(const workload *load)
{
    op_pattern none = {0};
    char full[128];
    char small[128];
    work_describe(&load->full, &none, full, sizeof full);
    work_describe(&load->small, &none, small, sizeof small);
    return strcmp(full, small) != 0;
}

bool is_same_case(const bench_case *one, const bench_case *other)
{
    return strcmp(one->workload, other->workload) == 0 && one->is_small == other->is_small &&
           one->task.precision == other->task.precision;
}

static void add_case(case_list *made, const workload *load, bool small, portile_precision precision)
{
    bench_case added = {.is_small = small && has_smaller_size(load),
                        .task = small ? load->small : load->full};
    SET_TEXT(added.workload, "%s", load->name);
    if (work_has_precision(&added.task))
        added.task.precision = precision;
    for (size_t i = 0; i < made->count; i++)
        if (is_same_case(&made->cases[i], &added))
            return;
    made->cases = must_grow(made->cases, made->count, sizeof added);
    made->cases[made->count++] = added;
}

static void add_workload(case_list *made, const workload *load, const selection *wanted,
                         const target *where)
{
    const bool on_cpu = where && target_runs_on_cpu(where);
    bool small = wanted->size == SIZE_SMALL;
    if (load->role == ON_REQUEST && wanted->pattern_count == 0 && where)
        return;
    if (wanted->size == SIZE_AUTO && on_cpu) {
        const bool stays_full =
            load->role == CPU_FULL || (load->role == CPU_FULL_ON_HOST && target_is_host(where));
        if (wanted->pattern_count == 0 && !stays_full && load->role != CPU_SMALL) {
            const size_t used = strlen(made->left_out);
            format_text(made->left_out + used, sizeof made->left_out - used, " %s", load->name);
            return;
        }
        small = !stays_full && !is_named_exactly(wanted, load->name);
    }
    add_case(made, load, small, wanted->precision);
    /* On a GPU the default may use matrix units, so plain multiply-add gets its own row. */
    if (on_cpu || wanted->has_precision || load->full.op != &matmul)
        return;
    add_case(made, load, small, PORTILE_PRECISION_IEEE);
    if (strcmp(load->name, SHOWS_TF32) == 0)
        add_case(made, load, small, PORTILE_PRECISION_TF32);
}

case_list select_cases(const selection *wanted, const target *where)
{
    case_list made = {0};
    for (size_t i = 0; workload_at(i); i++)
        if (is_selected(wanted, workload_at(i)->name))
            add_workload(&made, workload_at(i), wanted, where);
    for (size_t i = 0; i < wanted->pattern_count; i++) {
        workload custom;
        if (workload_find(wanted->patterns[i], &custom))
            add_workload(&made, &custom, wanted, where);
    }
    return made;
}

case_list select_stored_cases(const selection *wanted, const results *stored, const char *device)
{
    case_list made = {0};
    for (size_t i = 0; i < stored->row_count; i++) {
        const result *row = &stored->rows[i];
        workload load;
        portile_precision precision;
        if (strcmp(row->device, device) == 0 && result_is_timed(row) &&
            selection_includes(wanted, row->workload) && workload_find(row->workload, &load) &&
            precision_from_name(row->precision, &precision))
            add_case(&made, &load, strcmp(row->size, "small") == 0, precision);
    }
    return made;
}
