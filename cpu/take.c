#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

#include <math.h>

enum { MOST_COLS = 1 << 20 }; /* that one move takes */

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_take *take = problem;
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    char nan[sizeof(float)];
    ptl_cpu_store(nan, out->dtype, NAN);
    for (int row = 0; row < tile->rows; row++) {
        int32_t index = 0;
        memcpy(&index, ptl_cpu_element(&tile->views[PTL_TAKE_INDICES], row, 0), sizeof index);
        ptl_cpu_view entry = {.data = nan, .dtype = out->dtype};
        if (index >= 0 && index < take->entries) {
            entry = tile->views[PTL_TAKE_TABLE];
            entry.data += index * take->entry_stride * ptl_dtype_size(entry.dtype);
        }
        for (int64_t first = 0; first < take->rows.cols; first += MOST_COLS) {
            const ptl_cpu_view from = ptl_cpu_view_from(&entry, row, first);
            const ptl_cpu_view to = ptl_cpu_view_from(out, row, first);
            tile->unit->move(&from, &to, 1, (int)ptl_min(take->rows.cols - first, MOST_COLS));
        }
    }
}

portile_status ptl_cpu_take(void *state, const ptl_take *problem, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, "take");
    ptl_cpu_run_rows(device, &problem->rows, run_tile, problem);
    return PORTILE_OK;
}
