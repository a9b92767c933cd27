/* Decides what to try on each workload, for how long, and what wins. It only talks to an executor.
 */
#ifndef BENCH_TUNE_SEARCH_H
#define BENCH_TUNE_SEARCH_H

#include "executor.h"
#include "progress.h"

/* How much faster than the current choice a winner must be. */
#define WINNING_MARGIN 1.03

typedef struct choice_name {
    char text[96];
} choice_name;

/* As "mma 128x128x64 part 64x64 stages 3 resident 2", and then any "slices 4". */
choice_name name_choice(const ptl_cl_choice *choice);

typedef struct attempt {
    ptl_cl_choice choice;
    verdict status;
    double ms;            /* when screened; infinite if that failed */
    int slices;           /* that it ran with */
    char note[NOTE_SIZE]; /* what became of it */
} attempt;

typedef enum conclusion {
    SKIPPED,
    KEPT,    /* the current choice stays */
    TUNED,   /* a new entry */
    UNTUNED, /* the stored entry proved slower than the model's choice */
} conclusion;

typedef struct finding {
    bench_case subject;
    conclusion concluded;
    char note[NOTE_SIZE];
    ptl_cl_choice choice; /* from now on */
    double before_ms, after_ms, flops;
    size_t tried, candidates;
    attempt *attempts; /* the model's choice is first; the caller frees them */
    size_t attempt_count;
} finding;

typedef struct tuner {
    executor *where;
    progress *shown; /* may be NULL */
    double deadline;
    const char **globs; /* over the candidates' names; none means all */
    size_t glob_count;
    /* Filled in. An entry with no unit removes its class's. The caller frees them. */
    ptl_cl_tuned *changes;
    size_t change_count;
    bool saw_fault;
} tuner;

/* Takes its share of the time that is left for `workloads_left`, this one included. */
finding search_workload(tuner *run, const bench_case *subject, size_t workloads_left);

#endif
