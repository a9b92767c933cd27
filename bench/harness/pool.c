#include "pool.h"

#include "bench/cli/cli.h"
#include "tests/sweep/numbers.h"

const pool *pool_for(portile_dtype dtype, operand which)
{
    static pool pools[PORTILE_BF16 + 1][OPERAND_COUNT];
    pool *made = &pools[dtype][which];
    if (made->packed)
        return made;
    made->packed = must_allocate(POOL_LENGTH, (size_t)portile_dtype_size(dtype));
    made->values = must_allocate(POOL_LENGTH, sizeof(float));
    sweep_random random = {1 + (uint64_t)which};
    sweep_fill_normal(&random, dtype, made->packed, POOL_LENGTH);
    for (int64_t i = 0; i < POOL_LENGTH; i++)
        made->values[i] = (float)sweep_load(dtype, made->packed, i);
    return made;
}
