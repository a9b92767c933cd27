#include "entries.h"

portile_status watch_norm(void *device, const ptl_norm *problem, const portile_cl_events *events)
{
    check_rows(&problem->rows, PTL_ROWS_OUT);
    return runs() ? ptl_cpu_backend.norm(device, problem, events) : passed_over();
}
