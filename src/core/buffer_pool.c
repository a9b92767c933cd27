#include "src/core/buffer_pool.h"

#include "src/handles.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MEMORY_SHARE = 16,
    MOST_BUFFERS = 256,
    OLDEST_AGE = 4096, /* in requests to the buffer's device */
    SLACK_SHARE = 4    /* a buffer serves a request that it exceeds by up to a quarter */
};

#define MOST_HOST_BYTES (INT64_C(1) << 30)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static portile_buffer *pooled; /* of all devices, the latest first */
static bool survives_forks;

static void lock_pool(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&lock);
}

static void register_fork_handlers(void)
{
    survives_forks = pthread_atfork(lock_pool, unlock_pool, unlock_pool) == 0;
}

/* Without the handlers there is no pool, as a forked child could find it locked for good. */
static bool enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, register_fork_handlers);
    if (survives_forks)
        lock_pool();
    return survives_forks;
}

int64_t ptl_pool_limit(const portile_device_info *info)
{
    const int64_t share = info->memory_bytes / MEMORY_SHARE;
    return info->kind == PORTILE_DEVICE_CPU ? ptl_min(share, MOST_HOST_BYTES) : share;
}

/* Outside the lock, since a driver may be slow. The buffers' devices may have closed by then. */
static void free_buffers(portile_buffer *list)
{
    while (list) {
        portile_buffer *next = list->next;
        if (!list->memory.borrowed)
            list->backend->release(&list->memory);
        free(list);
        list = next;
    }
}

static void move_buffer(portile_buffer **from, portile_buffer **to)
{
    portile_buffer *moved = *from;
    *from = moved->next;
    moved->next = *to;
    *to = moved;
}

portile_buffer *ptl_pool_take(portile_device *device, int64_t bytes, int64_t *capacity)
{
    *capacity = bytes;
    if (!enter())
        return NULL;
    device->pool_requests++;
    const int64_t slack = bytes / SLACK_SHARE;
    portile_buffer **best = NULL;
    for (portile_buffer **link = &pooled; *link; link = &(*link)->next) {
        const int64_t excess = (*link)->capacity - bytes;
        if ((*link)->device != device || excess > slack || excess < -slack / 2)
            continue;
        if (excess < 0)
            *capacity = ptl_min(bytes + slack / 2, device->info.max_buffer_bytes);
        else if (!best || (*link)->capacity < (*best)->capacity)
            best = link;
        if (excess == 0)
            break;
    }
    portile_buffer *taken = NULL;
    if (best)
        move_buffer(best, &taken);
    unlock_pool();
    return taken;
}

void ptl_pool_put(portile_buffer *buffer)
{
    const portile_device *device = buffer->device;
    buffer->next = NULL;
    if (!atomic_load(&buffer->is_private) || buffer->capacity > device->pool_limit || !enter()) {
        free_buffers(buffer);
        return;
    }
    buffer->pooled_at = device->pool_requests;
    move_buffer(&buffer, &pooled);

    portile_buffer *evicted = NULL;
    int64_t bytes = 0;
    int count = 0;
    for (portile_buffer **link = &pooled; *link;) {
        const portile_buffer *each = *link;
        if (each->device == device) {
            bytes += each->capacity;
            if (bytes > device->pool_limit || ++count > MOST_BUFFERS ||
                device->pool_requests - each->pooled_at > OLDEST_AGE) {
                bytes -= each->capacity;
                move_buffer(link, &evicted);
                continue;
            }
        }
        link = &(*link)->next;
    }
    unlock_pool();
    free_buffers(evicted);
}

bool ptl_pool_empty(const portile_device *device)
{
    if (!enter())
        return false;
    portile_buffer *evicted = NULL;
    for (portile_buffer **link = &pooled; *link;) {
        if (!device || (*link)->device == device)
            move_buffer(link, &evicted);
        else
            link = &(*link)->next;
    }
    unlock_pool();
    const bool had_any = evicted != NULL;
    free_buffers(evicted);
    return had_any;
}
