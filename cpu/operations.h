/* The operations' entries in the dispatch table. `state` is the ptl_cpu_device. */
#ifndef PTL_CPU_OPERATIONS_H
#define PTL_CPU_OPERATIONS_H

#include "cpu/runtime/device.h"
#include "src/core/backend.h"

/* A result this large would push itself out of the cache before anyone read it. */
enum { PTL_CPU_UNCACHED_BYTES = 32 << 20 };

#define X(name) PTL_DECLARE_ENTRY(ptl_cpu_##name, name);
PTL_FOR_EACH_ENTRY(X)
#undef X

int ptl_cpu_list_tiles(void *state, ptl_tile *tiles, int capacity);

#endif
