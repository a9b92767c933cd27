#include "pool.h"

#include "bench/cli/cli.h"

const void *pool_for(portile_dtype dtype, int tensor)
{
    static void *pools[PORTILE_BF16 + 1][OP_MAX_TENSORS];
    void **pool = &pools[dtype][tensor];
    if (!*pool) {
        *pool = must_allocate(POOL_LENGTH, (size_t)portile_dtype_size(dtype));
        sweep_fill_normal(&(sweep_random){1 + (uint64_t)tensor}, dtype, *pool, POOL_LENGTH);
    }
    return *pool;
}
