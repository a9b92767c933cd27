#include "programs.h"

void row_programs(const op_target *target, ptl_cl_row_spec_fn *spec_of, const char *name,
                  ptl_cl_row_traits traits)
{
    const ptl_cl_limits limits = {target->hardware.max_items, target->has_mma, false};
    for (traits.width = 1; traits.width <= 4; traits.width *= 4) {
        char full[64];
        (void)snprintf(full, sizeof full, "rows_%s_by_%d", name, traits.width);
        target->add(target, spec_of(&target->hardware, &limits, &traits), full);
    }
}
