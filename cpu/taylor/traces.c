#include "cpu/taylor/traces.h"

#include "src/core/taylor_marks.h"

#include <math.h>

static void trace_column(const ptl_cpu_taylor_keys *keys, bool is_of_values, int col, float *sum)
{
    const ptl_cpu_view *x = is_of_values ? &keys->v : &keys->k;
    for (int64_t key = 0; key < keys->problem->keys && *sum == 0; key++) {
        if (ptl_cpu_taylor_has_key(keys, key) &&
            ptl_taylor_is_tiny(fabsf(ptl_cpu_load(ptl_cpu_element(x, key, col), x->dtype))))
            *sum = ptl_taylor_trace(is_of_values, true);
    }
}

void ptl_cpu_taylor_leave_traces(const ptl_cpu_taylor_keys *keys, const ptl_cpu_taylor_work *work,
                                 int marks)
{
    const ptl_cpu_taylor_state state = ptl_cpu_taylor_given_state(keys);
    for (int col = 0; marks & PTL_TAYLOR_TINY_VALUES && col < work->cols; col++)
        trace_column(keys, true, col, (float *)ptl_cpu_element(&state.values, 0, col));
    if (!(marks & PTL_TAYLOR_TINY_KEYS) || !ptl_cpu_taylor_is_last_tile(keys, work))
        return;
    for (int j = 1; j <= work->shape->width; j++)
        trace_column(keys, false, j - 1,
                     (float *)ptl_cpu_element(&state.lasts, j * (j + 3) / 2, 0));
}
