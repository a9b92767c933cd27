#include "buffer_pool.h"

#include "system.h"

#include <stdlib.h>

enum {
    MEMORY_SHARE = 16,
    MOST_BUFFERS = 256,
    OLDEST_AGE = 4096, /* in requests to the buffer's device */
    SLACK_SHARE = 4    /* a buffer serves a request that it exceeds by up to a quarter */
};

#define MOST_HOST_BYTES (INT64_C(1) << 30)

static ptl_mutex lock = PTL_MUTEX_INIT;
static ptl_pool_entry *pooled; /* of all devices, the latest first */
static bool survives_forks;

static void lock_pool(void)
{
    ptl_mutex_lock(&lock);
}

static void unlock_pool(void)
{
    ptl_mutex_unlock(&lock);
}

static void register_fork_handlers(void)
{
    survives_forks = ptl_at_fork(lock_pool, unlock_pool, unlock_pool);
}

/* Without the handlers there is no pool, as a forked child could find it locked for good. */
static bool enter(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    ptl_run_once(&once, register_fork_handlers);
    if (survives_forks)
        lock_pool();
    return survives_forks;
}

ptl_pool ptl_pool_for(const portile_device_info *info)
{
    const int64_t share = info->memory_bytes / MEMORY_SHARE;
    const bool is_host = info->kind == PORTILE_DEVICE_CPU;
    return (ptl_pool){is_host ? ptl_min(share, MOST_HOST_BYTES) : share, info->max_buffer_bytes, 0};
}

/* Outside the lock, since a driver may be slow. The buffers' devices may have closed by then. */
static void free_buffers(ptl_pool_entry *list)
{
    while (list) {
        ptl_pool_entry *next = list->next;
        if (!list->memory->borrowed)
            list->release(list->memory);
        free(list);
        list = next;
    }
}

static void move_buffer(ptl_pool_entry **from, ptl_pool_entry **to)
{
    ptl_pool_entry *moved = *from;
    *from = moved->next;
    moved->next = *to;
    *to = moved;
}

ptl_pool_entry *ptl_pool_take(ptl_pool *pool, int64_t bytes, int64_t *capacity)
{
    *capacity = bytes;
    if (!enter())
        return NULL;
    pool->requests++;
    const int64_t slack = bytes / SLACK_SHARE;
    ptl_pool_entry **best = NULL;
    for (ptl_pool_entry **link = &pooled; *link; link = &(*link)->next) {
        const int64_t excess = (*link)->capacity - bytes;
        if ((*link)->pool != pool || excess > slack || excess < -slack / 2)
            continue;
        if (excess < 0)
            *capacity = ptl_min(bytes + slack / 2, pool->max_buffer_bytes);
        else if (!best || (*link)->capacity < (*best)->capacity)
            best = link;
        if (excess == 0)
            break;
    }
    ptl_pool_entry *taken = NULL;
    if (best)
        move_buffer(best, &taken);
    unlock_pool();
    return taken;
}

void ptl_pool_put(ptl_pool_entry *buffer, bool may_keep)
{
    const ptl_pool *pool = buffer->pool;
    buffer->next = NULL;
    if (!may_keep || buffer->capacity > pool->limit || !enter()) {
        free_buffers(buffer);
        return;
    }
    buffer->pooled_at = pool->requests;
    move_buffer(&buffer, &pooled);

    ptl_pool_entry *evicted = NULL;
    int64_t bytes = 0;
    int count = 0;
    for (ptl_pool_entry **link = &pooled; *link;) {
        const ptl_pool_entry *each = *link;
        if (each->pool == pool) {
            bytes += each->capacity;
            if (bytes > pool->limit || ++count > MOST_BUFFERS ||
                pool->requests - each->pooled_at > OLDEST_AGE) {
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

bool ptl_pool_empty(const ptl_pool *pool)
{
    if (!enter())
        return false;
    ptl_pool_entry *evicted = NULL;
    for (ptl_pool_entry **link = &pooled; *link;) {
        if (!pool || (*link)->pool == pool)
            move_buffer(link, &evicted);
        else
            link = &(*link)->next;
    }
    unlock_pool();
    const bool had_any = evicted != NULL;
    free_buffers(evicted);
    return had_any;
}
