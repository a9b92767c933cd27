/* From a seed to a case of the sweep. */
#ifndef GENERATED_CASES_H
#define GENERATED_CASES_H

#include "tests/sweep/context.h"

/* Where kernels compile slowly, this many neighbouring seeds share a few of them. */
enum { FAMILY_SEEDS = 1000 };

/* Runs the seed's case and reports it. */
void run_generated_case(sweep_context *context, uint64_t seed);

#endif
