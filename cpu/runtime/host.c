#include "cpu/runtime/host.h"

#include "src/core/buffer_pool.h"
#include "src/core/problem.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum { CACHE_LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20, PATH_BYTES = 1024 };

int ptl_cpu_host_allowed_cpus(void)
{
#ifdef __linux__
    cpu_set_t mask[8]; /* the kernel refuses a mask with fewer bits than it has CPUs */
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        return CPU_COUNT_S(sizeof mask, mask);
#endif
    return (int)ptl_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

static FILE *open_in(const char *folder, const char *name)
{
    char path[3 * PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The first line of a file, or "". */
static void read_line(const char *folder, const char *name, char *text, int size)
{
    FILE *file = open_in(folder, name);
    if (!file || !fgets(text, size, file))
        text[0] = '\0';
    if (file)
        (void)fclose(file);
}

/* One of the numbers that start a file, counting from 0. What is missing or no number is 0. */
static int64_t read_number(const char *folder, const char *name, int place)
{
    char text[64];
    read_line(folder, name, text, sizeof text);
    char *rest = text;
    int64_t number = 0;
    for (int i = 0; i <= place; i++)
        number = strtoll(rest, &rest, 10);
    return number;
}

static int64_t group_quota(const char *root, const char *group, bool is_version_2)
{
    char folder[2 * PATH_BYTES];
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, is_version_2 ? "" : "/cpu",
                   group);
    const int64_t quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT_MAX;
    const int64_t period = is_version_2 ? read_number(folder, "cpu.max", 1)
                                        : read_number(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? ptl_ceil_div(quota, period) : INT_MAX;
}

/* The tightest quota from `group` up to the top, in CPUs. Shortens `group` as it goes. */
static int64_t inherited_quota(const char *root, char *group, bool is_version_2)
{
    int64_t cpus = group_quota(root, group, is_version_2);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        cpus = ptl_min(cpus, group_quota(root, group, is_version_2));
    }
    return cpus;
}

int64_t ptl_cpu_host_quota(const char *root)
{
    int64_t cpus = INT_MAX;
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return cpus;
    /* Each line is "id:controllers:group". Version 2 lists no controllers. */
    char line[PATH_BYTES];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = strchr(line, '/');
        const bool is_version_2 = strncmp(line, "0::", 3) == 0;
        if (group && (is_version_2 || strstr(line, "cpu,") || strstr(line, "cpu:")))
            cpus = ptl_min(cpus, inherited_quota(root, group, is_version_2));
    }
    (void)fclose(file);
    return cpus;
}

int ptl_cpu_host_threads(void)
{
    return (int)ptl_max(1, ptl_min(ptl_cpu_host_allowed_cpus(), ptl_cpu_host_quota("")));
}

/* The CPUs in a mask such as "00ff,000000ff". */
static int count_cpus(const char *mask)
{
    int count = 0;
    for (char *rest = NULL; mask; mask = *rest == ',' ? rest + 1 : NULL)
        count += __builtin_popcountl(strtoul(mask, &rest, 16));
    return count;
}

ptl_cpu_caches ptl_cpu_host_caches(const char *root)
{
    ptl_cpu_caches caches = {.level_2_bytes = 512 << 10, .level_3_bytes = 2 << 20};
    for (int index = 0;; index++) {
        char folder[PATH_BYTES];
        (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu0/cache/index%d", root,
                       index);
        const int64_t level = read_number(folder, "level", 0);
        if (level == 0)
            return caches;
        if (level == 1)
            continue;
        char sharers[PATH_BYTES];
        read_line(folder, "shared_cpu_map", sharers, sizeof sharers);
        const int64_t share =
            read_number(folder, "size", 0) * 1024 / ptl_max(1, count_cpus(sharers));
        if (share > 0 && level == 2)
            caches.level_2_bytes = share;
        else if (share > 0 && level == 3)
            caches.level_3_bytes = share;
    }
}

int64_t ptl_cpu_host_memory_bytes(void)
{
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : PTRDIFF_MAX;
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
    struct utsname system;
    (void)snprintf(text, size, "%s processor", uname(&system) == 0 ? system.machine : "unknown");
}

void *ptl_cpu_host_allocate(int64_t bytes)
{
    const bool is_large = bytes >= HUGE_PAGE_BYTES;
    void *data = NULL;
    if (bytes > PTRDIFF_MAX)
        return NULL;
    while (posix_memalign(&data, is_large ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES,
                          (size_t)ptl_max(bytes, 1)) != 0) {
        if (!ptl_pool_empty(NULL))
            return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* Huge pages spare the TLB, and spread a packed block evenly over the cache's sets. */
    if (is_large)
        (void)madvise(data, (size_t)(bytes - bytes % HUGE_PAGE_BYTES), MADV_HUGEPAGE);
#endif
    return data;
}
