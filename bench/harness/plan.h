/* Which workloads run on a device, at what size and precision. */
#ifndef BENCH_PLAN_H
#define BENCH_PLAN_H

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
typedef struct contest {
    char workload[64];
    bool is_small;
    work task;
} contest;

typedef struct plan {
    contest *contests;
    size_t count;
    char left_out[1024]; /* workloads dropped as the device runs on the CPU, each after a space */
} plan;

/* Complains about a pattern that matches no workload. */
bool selection_is_valid(const selection *wanted);
bool selection_includes(const selection *wanted, const char *name);

/* A NULL `where` gives what a GPU would run. The caller frees `contests`. */
plan plan_selection(const selection *wanted, const target *where);

/* The selected contests that one device of a stored file ran. */
plan plan_repeat(const selection *wanted, const results *stored, const char *device);

#endif
