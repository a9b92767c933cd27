/* Which workloads run on a device, at what size and precision. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "results.h"
#include "target.h"
#include "workloads.h"

typedef enum size_choice { SIZE_AUTO, SIZE_FULL, SIZE_SMALL } size_choice;

typedef struct selection {
    const char **patterns; /* names or globs; none means the standard set */
    size_t pattern_count;
    size_choice size;
    bool has_precision;
    portile_precision precision;
} selection;

/* One workload at one size and precision, for Portile and its peers to run side by side. */
typedef struct bench_case {
    char workload[64];
    bool is_small;
    work task;
} bench_case;

bool is_same_case(const bench_case *one, const bench_case *other);

typedef struct case_list {
    bench_case *cases;
    size_t count;
    char left_out[2048]; /* workloads dropped as the device runs on the CPU, each after a space */
} case_list;

/* Readers for the options --workload, --size and --precision, into a selection. The caller frees
 * its `patterns`. */
bool selection_read_workload(const char *pattern, void *into);
bool selection_read_size(const char *name, void *into);
bool selection_read_precision(const char *name, void *into);

/* Complains about a pattern that matches no workload. */
bool selection_is_valid(const selection *wanted);
bool selection_includes(const selection *wanted, const char *name);

/* A NULL `where` gives what a GPU would run. The caller frees `cases`. */
case_list select_cases(const selection *wanted, const target *where);

/* The selected cases that one device of a stored file ran. */
case_list select_stored_cases(const selection *wanted, const results *stored, const char *device);

#endif
