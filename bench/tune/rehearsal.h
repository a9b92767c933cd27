/* A workload on a device, and what the library would do with it under a given choice. */
#ifndef BENCH_TILES_REHEARSAL_H
#define BENCH_TILES_REHEARSAL_H

#include "bench/peers/implementation.h"
#include "cl/gemm/plan.h"

/* It points into itself, so it must not be copied. */
typedef struct stage {
    runner portile;
    pattern blocks;
    job current;
} stage;

/* Without values it is quick, and good for rehearsals only. Any outcome but OUTCOME_OK is explained
 * in `portile.note`. Close it either way. */
outcome stage_open(stage *set, const target *where, const work *task, bool with_values);
void stage_close(stage *set);

/* Makes this the device's only tuned entry, so that it runs just as it would from a file. */
void impose_choice(const target *where, const ptl_cl_class *products, const ptl_cl_choice *choice);

typedef struct rehearsal {
    bool compiles; /* set by the caller */
    ptl_cl_class products;
    ptl_cl_plan planned;
    double cycles; /* by the model */
} rehearsal;

/* Makes the workload's call, but launches nothing. */
outcome rehearse(stage *set, rehearsal *seen);

#endif
