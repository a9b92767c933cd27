#include "cpu/taylor/traces.h"

#include "src/core/taylor_marks.h"

void ptl_cpu_taylor_leave_traces(const ptl_cpu_taylor_keys *keys, const ptl_cpu_taylor_work *work)
{
    if (!ptl_cpu_taylor_is_last_tile(keys, work))
        return;
    const ptl_cpu_taylor_state state = ptl_cpu_taylor_given_state(keys);
    for (int j = 1; j <= work->shape->width; j++) {
        float *squares = (float *)ptl_cpu_element(&state.lasts, j * (j + 3) / 2, 0);
        for (int64_t key = 0; key < keys->problem->keys && *squares == 0; key++) {
            if (ptl_cpu_taylor_has_key(keys, key) &&
                ptl_cpu_load(ptl_cpu_element(&keys->k, key, j - 1), keys->k.dtype) != 0)
                *squares = ptl_taylor_trace(true);
        }
    }
}
