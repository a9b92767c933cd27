/* What can be known of a workload's search without running anything. */
#ifndef BENCH_TILES_SURVEY_H
#define BENCH_TILES_SURVEY_H

#include "lab.h"
#include "rehearsal.h"

/* `stored` is what the tuning file had, and `wanted` the workloads of this run. */
outcome survey_workload(stage *set, const contest *entered, const ptl_cl_tuning *stored,
                        const selection *wanted, survey *found);

#endif
