#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

#include <math.h>

enum {
    MOST_COLS = 1 << 20,       /* that one move takes */
    MOST_COLS_AHEAD = 1 << 15, /* a longer row might leave the cache before its turn */
    PREFETCHED_BYTES = 1024    /* of an entry, after which the hardware follows by itself */
};

/* Where a row lies in the table, or NULL for a bad index. */
static char *find_row(const ptl_take *take, const ptl_cpu_row_tile *tile, int row)
{
    const ptl_cpu_view *table = &tile->views[PTL_TAKE_TABLE];
    int32_t index = 0;
    memcpy(&index, ptl_cpu_element(&tile->views[PTL_TAKE_INDICES], row, 0), sizeof index);
    if (index < 0 || index >= take->entries)
        return NULL;
    return ptl_cpu_element(table, row, 0) +
           index * take->entry_stride * ptl_dtype_size(table->dtype);
}

/* Copies through the cache, or fills the row with NaN if `found` is NULL. */
static void move_row(const ptl_cpu_row_tile *tile, char *found, ptl_cpu_view to, int64_t cols)
{
    char nan[sizeof(float)];
    ptl_cpu_store(nan, to.dtype, NAN);
    const ptl_cpu_view row = {found ? found : nan, to.dtype, 0,
                              found ? tile->views[PTL_TAKE_TABLE].col_stride : 0};
    for (int64_t first = 0; first < cols; first += MOST_COLS) {
        const ptl_cpu_view from = ptl_cpu_view_from(&row, 0, first);
        const ptl_cpu_view part = ptl_cpu_view_from(&to, 0, first);
        tile->unit->move(&from, &part, 1, (int)ptl_min(cols - first, MOST_COLS));
    }
}

static void move_rows(const ptl_take *take, const ptl_cpu_row_tile *tile, const ptl_cpu_view *to)
{
    const int64_t cols = take->rows.cols;
    const int bytes = tile->views[PTL_TAKE_TABLE].col_stride == 1
                          ? (int)ptl_min(cols * ptl_dtype_size(to->dtype), PREFETCHED_BYTES)
                          : 1;
    const int rows = tile->rows;
    char *found[PTL_CPU_TILE_ROWS];
    for (int row = 0; row < rows; row++) {
        found[row] = find_row(take, tile, row);
        if (found[row])
            ptl_cpu_prefetch_row(found[row], bytes);
    }
    for (int row = 0; row < rows; row++)
        move_row(tile, found[row], ptl_cpu_view_from(to, row, 0), cols);
}

/* The hardware can't foresee the rows of the next tile, so each copy prefetches one of them. */
static void stream_rows(const ptl_take *take, const ptl_cpu_row_tile *tile)
{
    const int64_t cols = take->rows.cols;
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    ptl_cpu_streamed_row rows[PTL_CPU_TILE_ROWS];
    int count = 0;
    for (int row = 0; row < tile->rows; row++) {
        const char *found = find_row(take, tile, row);
        const bool looks_ahead = row < tile->rows_after && cols <= MOST_COLS_AHEAD;
        const char *next = looks_ahead ? find_row(take, tile, row + tile->rows) : NULL;
        if (found)
            rows[count++] =
                (ptl_cpu_streamed_row){ptl_cpu_element(out, row, 0), found, next ? next : found};
        else
            move_row(tile, NULL, ptl_cpu_view_from(out, row, 0), cols);
    }
    tile->unit->layer->stream(rows, count, cols * ptl_dtype_size(out->dtype));
}

static bool has_short_rows(const ptl_take *take)
{
    return take->rows.cols <= PTL_CPU_ROOM_FLOATS / 2;
}

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_take *take = problem;
    const int64_t cols = take->rows.cols;
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    const int64_t bytes = cols * ptl_dtype_size(out->dtype);
    const bool streams = tile->bypasses_cache && out->col_stride == 1;
    const uint64_t ends = (uintptr_t)out->data | (uint64_t)bytes |
                          (uint64_t)out->row_stride * ptl_dtype_size(out->dtype);
    const bool suits_streaming = !has_short_rows(take) || ends % PTL_CPU_LINE_BYTES == 0;
    if (streams && suits_streaming && tile->views[PTL_TAKE_TABLE].col_stride == 1) {
        stream_rows(take, tile);
    } else if (streams && has_short_rows(take) && out->row_stride == cols) {
        /* Only whole cache lines are streamed, so short ragged rows are gathered first. */
        char *room = (char *)tile->rooms[PTL_ROWS_OUT];
        move_rows(take, tile, &(ptl_cpu_view){room, out->dtype, cols, 1});
        tile->unit->layer->stream(&(ptl_cpu_streamed_row){out->data, room, room}, 1,
                                  tile->rows * bytes);
    } else {
        move_rows(take, tile, out);
    }
}

portile_status ptl_cpu_take(void *state, const ptl_take *problem, const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, "take");
    ptl_cpu_run_rows(device, &problem->rows, has_short_rows(problem), run_tile, problem);
    return PORTILE_OK;
}
