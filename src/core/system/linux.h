/* For tests: two of system.h's answers, from another `root` that holds proc and sys. */
#ifndef PTL_SYSTEM_LINUX_H
#define PTL_SYSTEM_LINUX_H

#include <stdint.h>

int64_t ptl_cpu_quota_under(const char *root);
int64_t ptl_cache_share_under(const char *root, int level);

#endif
