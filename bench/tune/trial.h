/* Runs choices on a device. Any outcome but OUTCOME_OK is explained in the fixture's runner. */
#ifndef BENCH_TUNE_TRIAL_H
#define BENCH_TUNE_TRIAL_H

#include "executor.h"
#include "fixture.h"

/* Answers ASK_COMPILE, ASK_SCREEN, ASK_RACE or ASK_CHECK. */
outcome trial_run(fixture *loaded, const request *asked, reply *answer);

double clock_seconds(void);

#endif
