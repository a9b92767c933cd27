/* What the operating system and the processor say about this machine, and its memory. */
#ifndef PTL_CPU_HOST_H
#define PTL_CPU_HOST_H

#include <stddef.h>
#include <stdint.h>

/* The CPUs that this process may run on, whatever its quota. */
int ptl_cpu_host_allowed_cpus(void);

/* The CPUs that the affinity mask and the cgroup's quota allow; at least 1. */
int ptl_cpu_host_threads(void);

/* Here and below, `root` is the folder that holds proc and sys: "", except in tests.
 * The tightest quota of the process's cgroups, rounded up to whole CPUs, or INT_MAX. */
int64_t ptl_cpu_host_quota(const char *root);

/* One thread's share of each cache, if all of the CPUs that share it are busy. */
typedef struct ptl_cpu_caches {
    int64_t level_2_bytes, level_3_bytes;
} ptl_cpu_caches;

ptl_cpu_caches ptl_cpu_host_caches(const char *root);

int64_t ptl_cpu_host_memory_bytes(void);

void ptl_cpu_host_brand(char *text, size_t size);

/* Memory aligned to a cache line, for free(), or NULL. `bytes` may be 0. */
void *ptl_cpu_host_allocate(int64_t bytes);

#endif
