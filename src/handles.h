/* What the opaque handles hold. */
#ifndef PTL_HANDLES_H
#define PTL_HANDLES_H

#include "src/core/backend.h"
#include "src/core/buffer_pool.h"
#include "src/core/report.h"

#include <stdatomic.h>

/* Small enough that sums of a few extents can't overflow. */
#define PTL_MAX_BUFFER_BYTES (INT64_C(1) << 60)

struct portile_device {
    atomic_long references;
    const ptl_backend *backend;
    void *state;
    int64_t workspace_bytes;
    portile_device_info info;
    ptl_pool pool;
};

struct portile_buffer {
    ptl_pool_entry entry; /* must be first */
    atomic_long references;
    portile_device *device;
    ptl_memory memory;
    atomic_bool is_private; /* Portile allocated the memory, and the caller has no handle to it */
};

typedef struct ptl_head_patterns {
    ptl_pattern by_row, by_col;
} ptl_head_patterns;

struct portile_layout {
    atomic_long references;
    portile_device *device;
    ptl_pattern by_row, by_col;
    _Atomic(ptl_head_patterns *) heads;
};

/* Each head of a layout alone, made on first use. Blocks keep their indices in the whole. */
portile_status ptl_layout_heads(const portile_layout *layout, ptl_head_patterns **heads);

/* True if that was the last reference. */
static inline bool ptl_drop_reference(atomic_long *references)
{
    return atomic_fetch_sub(references, 1) == 1;
}

#define PTL_REQUIRE(pointer)                                       \
    do {                                                           \
        if (!(pointer))                                            \
            return ptl_fail(PORTILE_INVALID, #pointer " is NULL"); \
    } while (0)

/* How a back end's device comes to be: by index, or around a caller's queue. */
typedef portile_status (*ptl_device_opener)(void *source, const ptl_settings *settings,
                                            portile_device_info *info, void **state);

portile_status ptl_device_new(const ptl_backend *backend, ptl_device_opener open, void *source,
                              const portile_device_options *options, portile_device **device);

/* Takes over `memory`, also on failure. */
portile_status ptl_buffer_new(portile_device *device, ptl_memory *memory, portile_buffer **buffer);

portile_status ptl_buffer_allocate(portile_device *device, int64_t bytes, portile_buffer **buffer);

/* portile_tensor_write, with errors under the calling function's name. */
portile_status ptl_write_tensor(const portile_tensor *tensor, const void *data, int64_t bytes);

/* The caller's host memory, described as borrowed. */
ptl_memory ptl_host_memory(void *data, int64_t bytes);

#endif
