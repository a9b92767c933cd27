/* What can be known of a workload's search without running anything. */
#ifndef BENCH_TUNE_SURVEY_H
#define BENCH_TUNE_SURVEY_H

#include "executor.h"
#include "fixture.h"

/* `stored` is what the tuning file had, and `wanted` the workloads of this run. */
outcome survey_workload(fixture *loaded, const bench_case *subject, const ptl_cl_tuning *stored,
                        const selection *wanted, survey *found);

#endif
