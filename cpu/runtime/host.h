/* What the operating system and the processor say about this machine, and its memory. */
#ifndef PTL_CPU_HOST_H
#define PTL_CPU_HOST_H

#include <stddef.h>
#include <stdint.h>

/* The CPUs that the affinity mask and the process's quota allow; at least 1. */
int ptl_cpu_host_threads(void);

/* One thread's share of each cache, if all of the CPUs that share it are busy. */
typedef struct ptl_cpu_caches {
    int64_t level_2_bytes, level_3_bytes;
} ptl_cpu_caches;

ptl_cpu_caches ptl_cpu_host_caches(void);

void ptl_cpu_host_brand(char *text, size_t size);

/* Memory aligned to a cache line, for ptl_free_aligned(), or NULL. `bytes` may be 0. */
void *ptl_cpu_host_allocate(int64_t bytes);

#endif
