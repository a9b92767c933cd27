/* The pool of released buffers. A new result takes one of these if it can, as a driver or the
 * system needs longer to provide memory than most operations need to fill it. A device's queue is
 * in order, so a buffer can be reused while work on it is still queued. */
#ifndef PTL_BUFFER_POOL_H
#define PTL_BUFFER_POOL_H

#include "problem.h"

/* One device's part of the pool. */
typedef struct ptl_pool {
    int64_t limit; /* the most bytes that are kept */
    int64_t max_buffer_bytes;
    int64_t requests; /* guarded by the pool's lock */
} ptl_pool;

/* What the pool knows of a buffer. It starts the buffer's handle, so freeing it frees that too. */
typedef struct ptl_pool_entry {
    ptl_pool *pool;
    ptl_memory *memory;
    void (*release)(ptl_memory *memory);
    int64_t capacity;
    int64_t pooled_at; /* in requests */
    struct ptl_pool_entry *next;
} ptl_pool_entry;

ptl_pool ptl_pool_for(const portile_device_info *info);

/* A buffer with room for `bytes` and no references, or NULL. `*capacity` is then the size to
 * allocate: a little more than `bytes` if the requests seem to be growing. */
ptl_pool_entry *ptl_pool_take(ptl_pool *pool, int64_t bytes, int64_t *capacity);

/* Keeps or frees a buffer that has lost its last reference. */
void ptl_pool_put(ptl_pool_entry *buffer, bool may_keep);

/* Frees the buffers that are kept for a device. NULL means all devices, for a shortage of memory,
 * since several may draw on the same. Returns whether there were any. */
bool ptl_pool_empty(const ptl_pool *pool);

#endif
