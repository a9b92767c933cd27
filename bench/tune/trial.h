/* Runs choices on a device. Any outcome but OUTCOME_OK is explained in the stage's runner. */
#ifndef BENCH_TILES_TRIAL_H
#define BENCH_TILES_TRIAL_H

#include "lab.h"
#include "rehearsal.h"

outcome trial_compile(stage *set, const request *asked, reply *answer);
outcome trial_screen(stage *set, const request *asked, reply *answer);
outcome trial_race(stage *set, const request *asked, reply *answer);
outcome trial_check(stage *set, const request *asked, reply *answer);

double clock_seconds(void);

#endif
