/* Times several implementations in alternating rounds, and checks what they computed. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench/peers/implementation.h"
#include "bench/system/system.h"

enum { MAX_ROUNDS = 15 };

typedef struct measurement {
    runner *self;
    job current;
    result row; /* a measurement drops out once its status isn't OUTCOME_OK */
    int64_t next_set;
    double round_ms[MAX_ROUNDS];
} measurement;

/* Records an outcome other than OUTCOME_OK in the row, with the runner's note. True if it's OK. */
bool measurement_accept(measurement *one, outcome status);

/* Fills in each row's kernel, times, error and status. */
void measure_in_rounds(measurement *measurements, int count);

#endif
