/* Times several implementations in alternating rounds, and checks what they computed. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "bench/peers/implementation.h"

enum { MAX_ROUNDS = 15 };

typedef struct entrant {
    runner *self;
    job current;
    result row; /* an entrant drops out once its status isn't OUTCOME_OK */
    int64_t next_set;
    double round_ms[MAX_ROUNDS];
} entrant;

/* Records an outcome other than OUTCOME_OK in the row, with the runner's note. True if it's OK. */
bool entrant_accept(entrant *one, outcome status);

/* Fills in each row's kernel, times, error and status. */
void time_entrants(entrant *entrants, int count);

#endif
