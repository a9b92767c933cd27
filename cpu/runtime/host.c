#include "cpu/runtime/host.h"

#include "src/core/buffer_pool.h"
#include "src/core/problem.h"
#include "src/core/system.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

int ptl_cpu_host_threads(void)
{
    return (int)ptl_max(1, ptl_min(ptl_allowed_cpus(), ptl_cpu_quota()));
}

ptl_cpu_caches ptl_cpu_host_caches(void)
{
    const int64_t level_2 = ptl_cache_share(2);
    const int64_t level_3 = ptl_cache_share(3);
    return (ptl_cpu_caches){level_2 > 0 ? level_2 : 512 << 10, level_3 > 0 ? level_3 : 2 << 20};
}

void ptl_cpu_host_brand(char *text, size_t size)
{
#ifdef __x86_64__
    unsigned words[13] = {0};
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *part = words + 4 * leaf;
        __get_cpuid(0x80000002 + (unsigned)leaf, part, part + 1, part + 2, part + 3);
    }
    const char *brand = (const char *)words;
    brand += strspn(brand, " ");
    int length = (int)strlen(brand);
    while (length > 0 && brand[length - 1] == ' ')
        length--;
    if (length > 0) {
        (void)snprintf(text, size, "%.*s", length, brand);
        return;
    }
#endif
    ptl_name_processor(text, size);
}

void *ptl_cpu_host_allocate(int64_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    for (;;) {
        void *data = ptl_allocate_aligned((size_t)ptl_max(bytes, 1));
        if (data || !ptl_pool_empty(NULL))
            return data;
    }
}
