#include "entries.h"

portile_status watch_take(void *device, const ptl_take *problem, const portile_cl_events *events)
{
    const ptl_rows *rows = &problem->rows;
    check_rows(rows, 0);
    check_matrix(&rows->batch, &rows->tensors[PTL_TAKE_INDICES], rows->rows, 1);
    for (int is_last = 0; is_last < 2 && problem->entries > 0; is_last++) {
        ptl_matrix entry = rows->tensors[PTL_TAKE_TABLE];
        entry.offset += is_last * (problem->entries - 1) * problem->entry_stride;
        check_matrix(&rows->batch, &entry, rows->rows, rows->cols);
    }
    return runs() ? ptl_cpu_backend.take(device, problem, events) : passed_over();
}
