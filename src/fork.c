#include "fork.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_uint generation; /* 0 until the handler is registered */

static void enter_child(void)
{
    atomic_fetch_add(&generation, 1);
}

static void start_counting(void)
{
    (void)pthread_atfork(NULL, NULL, enter_child);
    atomic_fetch_add(&generation, 1);
}

unsigned ptl_fork_generation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load(&generation) == 0)
        (void)pthread_once(&once, start_counting);
    return atomic_load(&generation);
}
