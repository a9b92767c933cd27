#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

#include <math.h>

enum {
    MOST_COLS = 1 << 20,    /* that one move takes */
    PREFETCHED_BYTES = 1024 /* of an entry, after which the hardware follows by itself */
};

/* Finds each row of the tile in the table, and starts to fetch it. A bad index gets `nan`. */
static void find_rows(const ptl_take *take, const ptl_cpu_row_tile *tile, ptl_cpu_view nan,
                      ptl_cpu_view *found)
{
    const ptl_cpu_view *table = &tile->views[PTL_TAKE_TABLE];
    const int size = ptl_dtype_size(nan.dtype);
    const int bytes =
        table->col_stride == 1 ? (int)ptl_min(take->rows.cols * size, PREFETCHED_BYTES) : 1;
    for (int row = 0; row < tile->rows; row++) {
        int32_t index = 0;
        memcpy(&index, ptl_cpu_element(&tile->views[PTL_TAKE_INDICES], row, 0), sizeof index);
        found[row] = nan;
        if (index >= 0 && index < take->entries) {
            found[row] = ptl_cpu_view_from(table, row, 0);
            found[row].data += index * take->entry_stride * size;
            ptl_cpu_prefetch_row(found[row].data, bytes);
        }
    }
}

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_take *take = problem;
    const int64_t cols = take->rows.cols;
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    char nan[sizeof(float)];
    ptl_cpu_store(nan, out->dtype, NAN);
    ptl_cpu_view found[PTL_CPU_TILE_ROWS];
    find_rows(take, tile, (ptl_cpu_view){.data = nan, .dtype = out->dtype}, found);

    /* A streaming move ends in a fence, so short rows are gathered for one move. */
    const bool streams = tile->bypasses_cache && out->col_stride == 1 &&
                         (tile->rows == 1 || out->row_stride == cols);
    const bool gathers = streams && tile->rows > 1;
    const ptl_cpu_view room = {(char *)tile->rooms[PTL_ROWS_OUT], out->dtype, cols, 1};
    for (int row = 0; row < tile->rows; row++) {
        const bool is_uncached = streams && !gathers && found[row].col_stride == 1;
        for (int64_t first = 0; first < cols; first += MOST_COLS) {
            const ptl_cpu_view from = ptl_cpu_view_from(&found[row], 0, first);
            const ptl_cpu_view to = ptl_cpu_view_from(gathers ? &room : out, row, first);
            (is_uncached ? tile->unit->move_uncached
                         : tile->unit->move)(&from, &to, 1, (int)ptl_min(cols - first, MOST_COLS));
        }
    }
    if (gathers)
        tile->unit->move_uncached(&room, out, 1, tile->rows * (int)cols);
}

portile_status ptl_cpu_take(void *state, const ptl_take *problem, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, "take");
    ptl_cpu_run_rows(device, &problem->rows, run_tile, problem);
    return PORTILE_OK;
}
