/* The named workloads. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "work.h"

/* What a workload does on a device that runs on the CPU, under --size auto. */
typedef enum cpu_role {
    CPU_ON_REQUEST,  /* small, and only when asked for */
    ON_REQUEST,      /* the same, and a GPU too runs it only when asked for */
    CPU_SMALL,       /* small */
    CPU_FULL,        /* full size */
    CPU_FULL_ON_HOST /* full size on "cpu"; elsewhere as CPU_ON_REQUEST */
} cpu_role;

typedef struct workload {
    char name[64];
    work full, small;
    cpu_role role;
} workload;

/* The standard workloads and then the shape sets, in order. NULL past the last. */
const workload *workload_at(size_t index);

/* In a longer row of softmax, most weights are subnormal in f16. */
enum { LONGEST_F16_ROW = 8192 };

/* One of those, the same with -x10 for ten times the work, or one of any size:
 * gemm-TYPE-N, gemm-TYPE-MxNxK, linear-TYPE-MxNxK, or softmax-TYPE-MxN and its like. */
bool workload_find(const char *name, workload *found);

#endif
