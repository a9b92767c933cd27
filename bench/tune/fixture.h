/* A workload on a device, and what the library would do with it under a given choice. */
#ifndef BENCH_TUNE_FIXTURE_H
#define BENCH_TUNE_FIXTURE_H

#include "bench/peers/implementation.h"
#include "cl/gemm/gemm.h"

/* It points into itself, so it must not be copied. */
typedef struct fixture {
    runner portile;
    pattern blocks;
    job current;
} fixture;

/* Without values it is quick, and good for dry runs only. Any outcome but OUTCOME_OK is explained
 * in `portile.note`. Close it either way. */
outcome fixture_open(fixture *loaded, const target *where, const work *task, bool with_values);
void fixture_close(fixture *loaded);

/* Makes this the device's only tuned entry, so that it runs just as it would from a file. */
void impose_choice(const target *where, const ptl_cl_class *products, const ptl_cl_choice *choice);

/* Makes the workload's call, but launches nothing. */
outcome run_dry(fixture *loaded, ptl_cl_dry_run *seen);

#endif
