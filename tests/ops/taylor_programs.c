#include "cl/taylor/taylor.h"
#include "programs.h"

static void add_both_sides(const op_target *target, ptl_cl_taylor_traits traits)
{
    for (int for_queries = 0; for_queries < 2; for_queries++) {
        char name[64];
        (void)snprintf(name, sizeof name, "%staylor_%s_%d%s%s", traits.uses_mma ? "mma_" : "",
                       for_queries ? "queries" : "keys", traits.width, traits.uses_mma ? "_" : "",
                       traits.uses_mma ? portile_dtype_name(traits.dtype) : "");
        target->add(
            target,
            ptl_cl_taylor_spec(&target->hardware, target->hardware.max_items, &traits, for_queries),
            name);
    }
}

void taylor_programs(const op_target *target)
{
    for (int width = 16, turn = 0; width <= PTL_TAYLOR_MAX_WIDTH; width *= 2, turn++)
        add_both_sides(target, (ptl_cl_taylor_traits){PORTILE_F32 + turn % 3, width, turn != 3,
                                                      turn != 1, false});
    for (portile_dtype dtype = PORTILE_F16; target->has_mma && dtype <= PORTILE_BF16; dtype++)
        add_both_sides(target, (ptl_cl_taylor_traits){dtype, 16, true, dtype == PORTILE_F16, true});
}
