/* The pool of released buffers. A new result takes one of these if it can, as a driver or the
 * system needs longer to provide memory than most operations need to fill it. A device's queue is
 * in order, so a buffer can be reused while work on it is still queued. */
#ifndef PTL_BUFFER_POOL_H
#define PTL_BUFFER_POOL_H

#include <portile/portile.h>

#include <stdbool.h>

/* The most bytes that the pool keeps for a device. */
int64_t ptl_pool_limit(const portile_device_info *info);

/* A buffer with room for `bytes` and no references, or NULL. `*capacity` is then the size to
 * allocate: a little more than `bytes` if the requests seem to be growing. */
portile_buffer *ptl_pool_take(portile_device *device, int64_t bytes, int64_t *capacity);

/* Keeps or frees a buffer that has lost its last reference. */
void ptl_pool_put(portile_buffer *buffer);

/* Frees the buffers that are kept for a device. NULL means all devices, for a shortage of memory,
 * since several may draw on the same. Returns whether there were any. */
bool ptl_pool_empty(const portile_device *device);

#endif
