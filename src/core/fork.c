#include "fork.h"

#include "system.h"

#include <stdatomic.h>
#include <unistd.h>

static atomic_uint generation; /* 0 unless the handler is registered */

static void enter_child(void)
{
    atomic_fetch_add(&generation, 1);
}

static void start_counting(void)
{
    if (ptl_at_fork(NULL, NULL, enter_child))
        atomic_fetch_add(&generation, 1);
}

unsigned ptl_fork_generation(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    if (atomic_load(&generation) == 0)
        ptl_run_once(&once, start_counting);
    const unsigned counted = atomic_load(&generation);
    /* With no memory for a handler, each call has to ask the system. */
    return counted ? counted : (unsigned)getpid();
}
