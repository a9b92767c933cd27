#include "fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_uint generation; /* 0 unless the handler is registered */

static void enter_child(void)
{
    atomic_fetch_add(&generation, 1);
}

static void start_counting(void)
{
    if (pthread_atfork(NULL, NULL, enter_child) == 0)
        atomic_fetch_add(&generation, 1);
}

unsigned ptl_fork_generation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (atomic_load(&generation) == 0)
        (void)pthread_once(&once, start_counting);
    const unsigned counted = atomic_load(&generation);
    /* With no memory for a handler, each call has to ask the system. */
    return counted ? counted : (unsigned)getpid();
}
