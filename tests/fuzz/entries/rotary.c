#include "entries.h"

portile_status watch_rotary(void *device, const ptl_rotary *problem,
                            const portile_cl_events *events)
{
    const ptl_rows *rows = &problem->rows;
    check_rows(rows, PTL_ROTARY_COS);
    REQUIRE(problem->pairs >= 0 && problem->pairs <= rows->cols / 2);
    for (int i = PTL_ROTARY_COS; i <= PTL_ROTARY_SIN && problem->pairs > 0; i++)
        check_matrix(&rows->batch, &rows->tensors[i], rows->rows, problem->pairs);
    return runs() ? ptl_cpu_backend.rotary(device, problem, events) : passed_over();
}
