#include "linux.h"

#include "src/core/problem.h"
#include "src/core/system.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { CACHE_LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20, PATH_BYTES = 1024 };

void *ptl_allocate_aligned(size_t bytes)
{
    const bool is_large = bytes >= HUGE_PAGE_BYTES;
    void *data = NULL;
    if (posix_memalign(&data, is_large ? HUGE_PAGE_BYTES : CACHE_LINE_BYTES, bytes) != 0)
        return NULL;
    /* Huge pages spare the TLB, and spread a packed block evenly over the cache's sets. */
    if (is_large)
        (void)madvise(data, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return data;
}

int ptl_allowed_cpus(void)
{
    cpu_set_t mask[8]; /* the kernel refuses a mask with fewer bits than it has CPUs */
    if (sched_getaffinity(0, sizeof mask, mask) == 0)
        return CPU_COUNT_S(sizeof mask, mask);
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

int64_t ptl_cpu_quota_under(const char *root)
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

int64_t ptl_cpu_quota(void)
{
    return ptl_cpu_quota_under("");
}

/* The CPUs in a mask such as "00ff,000000ff". */
static int count_cpus(const char *mask)
{
    int count = 0;
    for (char *rest = NULL; mask; mask = *rest == ',' ? rest + 1 : NULL)
        count += __builtin_popcountl(strtoul(mask, &rest, 16));
    return count;
}

int64_t ptl_cache_share_under(const char *root, int level)
{
    for (int index = 0;; index++) {
        char folder[PATH_BYTES];
        (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu0/cache/index%d", root,
                       index);
        const int64_t found = read_number(folder, "level", 0);
        if (found == 0)
            return 0;
        if (found != level)
            continue;
        char sharers[PATH_BYTES];
        read_line(folder, "shared_cpu_map", sharers, sizeof sharers);
        return read_number(folder, "size", 0) * 1024 / ptl_max(1, count_cpus(sharers));
    }
}

int64_t ptl_cache_share(int level)
{
    return ptl_cache_share_under("", level);
}

void ptl_name_processor(char *text, size_t size)
{
    struct utsname system;
    (void)snprintf(text, size, "%s processor", uname(&system) == 0 ? system.machine : "unknown");
}

#ifdef __x86_64__
/* Forked children have the permission too. */
bool ptl_permit_amx(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif
