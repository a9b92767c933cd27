#include "cpu/rows.h"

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
} tiling;

static void run_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    (void)worker;
    const tiling *tiles = context;
    const ptl_rows *rows = tiles->rows;
    ptl_cpu_row_tile tile;
    tile.unit = tiles->unit;
    for (int64_t task = first; task < end; task++) {
        const int64_t matrix = task / tiles->tiles_per_matrix;
        const int64_t row = task % tiles->tiles_per_matrix * tiles->tile_rows;
        tile.rows = (int)ptl_min(tiles->tile_rows, rows->rows - row);
        for (int i = 0; i < PTL_ROWS_TENSORS; i++) {
            const ptl_matrix *x = &rows->tensors[i];
            tile.views[i] = x->memory && x->memory->handle
                                ? ptl_cpu_view_of_matrix(
                                      x, ptl_offset_in_batch(&rows->batch, x, matrix), row, 0)
                                : (ptl_cpu_view){0};
        }
        tiles->run(tiles->problem, &tile);
    }
}

void ptl_cpu_run_rows(ptl_cpu_device *device, const ptl_rows *rows, ptl_cpu_row_tile_fn *run,
                      const void *problem)
{
    const int tile_rows =
        (int)ptl_max(1, ptl_min(PTL_CPU_ROOM_FLOATS / rows->cols, PTL_CPU_TILE_ROWS));
    const tiling tiles = {&device->unit, rows,      run,
                          problem,       tile_rows, ptl_ceil_div(rows->rows, tile_rows)};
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

static bool holds_floats(const ptl_cpu_view *view)
{
    return view->dtype == PORTILE_F32 && view->col_stride == 1 &&
           (uintptr_t)view->data % sizeof(float) == 0;
}

static ptl_cpu_floats floats_of(const ptl_cpu_view *view, ptl_cpu_range cols)
{
    return (ptl_cpu_floats){(float *)ptl_cpu_element(view, 0, cols.first), view->row_stride};
}

ptl_cpu_floats ptl_cpu_widen_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                  float *room)
{
    const ptl_cpu_view *view = &tile->views[tensor];
    if (!view->data)
        return (ptl_cpu_floats){0};
    if (holds_floats(view))
        return floats_of(view, cols);
    const ptl_cpu_view from = ptl_cpu_view_from(view, 0, cols.first);
    const bool repeats = view->row_stride == 0;
    tile->unit->pack(&from, repeats ? 1 : tile->rows, cols.count, room, cols.count);
    return (ptl_cpu_floats){room, repeats ? 0 : cols.count};
}

ptl_cpu_floats ptl_cpu_result_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, float *room)
{
    const ptl_cpu_view *out = &tile->views[PTL_ROWS_OUT];
    return holds_floats(out) ? floats_of(out, cols) : (ptl_cpu_floats){room, cols.count};
}

void ptl_cpu_round_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, ptl_cpu_floats results)
{
    const ptl_cpu_view to = ptl_cpu_view_from(&tile->views[PTL_ROWS_OUT], 0, cols.first);
    if (to.data != (char *)results.data)
        tile->unit->epilogue(results.data, results.stride, tile->rows, cols.count,
                             (ptl_cpu_scale){.alpha = 1}, &to);
}
