#include "cpu/rows.h"

#include "cpu/operations.h"

enum {
    ELEMENTS_PER_WORKER = 32768, /* fewer don't repay waking a thread */
    ELEMENTS_PER_ROW = 32        /* what starting a row costs */
};

typedef struct tiling {
    const ptl_cpu_unit *unit;
    const ptl_rows *rows;
    ptl_cpu_row_tile_fn *run;
    const void *problem;
    int tile_rows;
    int64_t tiles_per_matrix;
    bool bypasses_cache;
} tiling;

static void run_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const tiling *tiles = context;
    const ptl_rows *rows = tiles->rows;
    ptl_cpu_row_tile tile;
    tile.unit = tiles->unit;
    tile.bypasses_cache = tiles->bypasses_cache;
    int64_t matrix = first / tiles->tiles_per_matrix;
    int64_t row = first % tiles->tiles_per_matrix * tiles->tile_rows;
    for (int64_t task = first; task < end; matrix++, row = 0) {
        ptl_cpu_view starts[PTL_ROWS_TENSORS] = {0};
        for (int i = 0; i < PTL_ROWS_TENSORS; i++) {
            const ptl_matrix *x = &rows->tensors[i];
            if (x->memory && x->memory->handle)
                starts[i] =
                    ptl_cpu_view_of_matrix(x, ptl_offset_in_batch(&rows->batch, x, matrix), 0, 0);
        }
        for (; task < end && row < rows->rows; task++, row += tiles->tile_rows) {
            tile.rows = (int)ptl_min(tiles->tile_rows, rows->rows - row);
            tile.rows_after = rows->rows - row - tile.rows;
            for (int i = 0; i < PTL_ROWS_TENSORS; i++)
                tile.views[i] = starts[i].data ? ptl_cpu_view_from(&starts[i], row, 0) : starts[i];
            tiles->run(tiles->problem, &tile);
        }
    }
    /* Streaming stores aren't ordered by the pool's atomics. */
    if (tiles->bypasses_cache)
        tiles->unit->layer->end_streaming();
}

/* Work in place has just read each line that it writes, so it gains nothing. */
static bool should_bypass_cache(const ptl_rows *rows)
{
    const ptl_matrix *x = &rows->tensors[0];
    const ptl_matrix *out = &rows->tensors[PTL_ROWS_OUT];
    const bool is_in_place = x->memory->origin == out->memory->origin && x->offset == out->offset;
    return !is_in_place && rows->batch.count * rows->rows * rows->cols >=
                               PTL_CPU_UNCACHED_BYTES / ptl_dtype_size(out->dtype);
}

bool ptl_cpu_rows_are_contiguous(const ptl_rows *rows)
{
    for (int i = 0; i < PTL_ROWS_TENSORS; i++) {
        if (rows->tensors[i].memory && rows->tensors[i].col_stride != 1)
            return false;
    }
    return true;
}

void ptl_cpu_run_rows(ptl_cpu_device *device, const ptl_rows *rows, bool uses_rooms,
                      ptl_cpu_row_tile_fn *run, const void *problem)
{
    const int elements = uses_rooms ? PTL_CPU_ROOM_FLOATS : PTL_CPU_ROOMLESS_ELEMENTS;
    const int tile_rows = (int)ptl_max(1, ptl_min(elements / rows->cols, PTL_CPU_TILE_ROWS));
    const tiling tiles = {&device->unit,
                          rows,
                          run,
                          problem,
                          tile_rows,
                          ptl_ceil_div(rows->rows, tile_rows),
                          should_bypass_cache(rows)};
    const int64_t all_rows = rows->batch.count * rows->rows;
    const int64_t useful = all_rows * rows->cols / ELEMENTS_PER_WORKER +
                           all_rows / (ELEMENTS_PER_WORKER / ELEMENTS_PER_ROW);
    const ptl_cpu_job job = {run_tiles, &tiles, rows->batch.count * tiles.tiles_per_matrix,
                             useful > 1 ? (int)ptl_min(ptl_cpu_device_threads(device), useful) : 1};
    if (job.workers > 1)
        ptl_cpu_device_lock(device);
    ptl_cpu_pool_run(&device->pool, &job);
    if (job.workers > 1)
        ptl_cpu_device_unlock(device);
}

static ptl_cpu_lines lines_of(const ptl_cpu_view *view, ptl_cpu_range cols)
{
    return (ptl_cpu_lines){ptl_cpu_element(view, 0, cols.first),
                           view->row_stride * ptl_dtype_size(view->dtype), view->dtype, false};
}

static ptl_cpu_lines lines_in(float *room, int64_t stride)
{
    return (ptl_cpu_lines){(char *)room, stride * (int64_t)sizeof *room, PORTILE_F32, false};
}

ptl_cpu_lines ptl_cpu_widen_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                 float *room)
{
    const ptl_cpu_view *view = &tile->views[tensor];
    if (view->dtype == PORTILE_F32 && view->col_stride == 1 &&
        (uintptr_t)view->data % sizeof(float) == 0)
        return lines_of(view, cols);
    const ptl_cpu_view from = ptl_cpu_view_from(view, 0, cols.first);
    const bool repeats = view->row_stride == 0;
    tile->unit->pack(&from, repeats ? 1 : tile->rows, cols.count, room, cols.count);
    return lines_in(room, repeats ? 0 : cols.count);
}

ptl_cpu_lines ptl_cpu_input_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                 float *room)
{
    const ptl_cpu_view *view = &tile->views[tensor];
    if (!view->data)
        return (ptl_cpu_lines){0};
    return view->col_stride == 1 ? lines_of(view, cols)
                                 : ptl_cpu_widen_rows(tile, tensor, cols, room);
}

ptl_cpu_lines ptl_cpu_result_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, float *room)
{
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    if (out->col_stride != 1)
        return lines_in(room, cols.count);
    ptl_cpu_lines lines = lines_of(out, cols);
    const uint64_t ends = (uintptr_t)lines.data | (uint64_t)lines.stride |
                          (uint64_t)cols.count * ptl_dtype_size(lines.dtype);
    lines.streams = tile->bypasses_cache && ends % PTL_CPU_LINE_BYTES == 0;
    return lines;
}

void ptl_cpu_finish_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, ptl_cpu_lines results)
{
    const ptl_cpu_view to = ptl_cpu_view_from(&tile->views[PTL_ROWS_OUT], 0, cols.first);
    if (to.data != results.data)
        tile->unit->epilogue((const float *)results.data, results.stride / (int64_t)sizeof(float),
                             tile->rows, cols.count, (ptl_cpu_scale){.alpha = 1}, &to);
}
