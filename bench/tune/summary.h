/* What `portile tune` prints on standard output. */
#ifndef BENCH_TILES_SUMMARY_H
#define BENCH_TILES_SUMMARY_H

#include "search.h"

typedef struct contest_name {
    char text[96];
} contest_name;

/* As "gemm-f32-4096 ieee". */
contest_name name_contest(const contest *entered);

/* Every attempt on one workload, fastest first. */
void print_attempts(const finding *one, const device_facts *device);

void print_findings(const finding *all, size_t count);

#endif
