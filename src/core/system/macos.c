#include "src/core/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysctl.h>

enum { CACHE_LINE_BYTES = 128 };

/* Some have 32 bits, and some 64. What is missing is 0. */
static int64_t read_number(const char *name)
{
    int64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

void *ptl_allocate_aligned(size_t bytes)
{
    void *data = NULL;
    return posix_memalign(&data, CACHE_LINE_BYTES, bytes) == 0 ? data : NULL;
}

int ptl_allowed_cpus(void)
{
    const int cpus = (int)read_number("hw.activecpu");
    return cpus > 0 ? cpus : 1;
}

int64_t ptl_cpu_quota(void)
{
    return INT_MAX;
}

/* Of the fastest kind of core. */
int64_t ptl_cache_share(int level)
{
    const int64_t bytes =
        read_number(level == 2 ? "hw.perflevel0.l2cachesize" : "hw.perflevel0.l3cachesize");
    const int64_t sharers =
        read_number(level == 2 ? "hw.perflevel0.cpusperl2" : "hw.perflevel0.cpusperl3");
    return sharers > 0 ? bytes / sharers : 0;
}

void ptl_name_processor(char *text, size_t size)
{
    size_t bytes = size;
    if (sysctlbyname("machdep.cpu.brand_string", text, &bytes, NULL, 0) != 0)
        (void)snprintf(text, size, "unknown processor");
}
