/* Runs choices on a device. Any outcome but OUTCOME_OK is explained in the fixture's runner. */
#ifndef BENCH_TUNE_TRIAL_H
#define BENCH_TUNE_TRIAL_H

#include "executor.h"
#include "fixture.h"

outcome trial_compile(fixture *loaded, const request *asked, reply *answer);
outcome trial_screen(fixture *loaded, const request *asked, reply *answer);
outcome trial_race(fixture *loaded, const request *asked, reply *answer);
outcome trial_check(fixture *loaded, const request *asked, reply *answer);

double clock_seconds(void);

#endif
