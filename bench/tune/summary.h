/* What `portile tune` prints on standard output. */
#ifndef BENCH_TUNE_SUMMARY_H
#define BENCH_TUNE_SUMMARY_H

#include "search.h"

typedef struct case_name {
    char text[96];
} case_name;

/* As "gemm-f32-4096 ieee". */
case_name name_case(const bench_case *subject);

/* Every attempt on one workload, fastest first. */
void print_attempts(const finding *one, const device_facts *device);

void print_findings(const finding *all, size_t count);

#endif
