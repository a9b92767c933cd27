#include "cpu/operations.h"
#include "cpu/rows.h"
#include "src/core/report.h"

enum { HALF_ROOM = PTL_CPU_ROOM_FLOATS / 2 };

static void turn(const ptl_rotary *rotary, ptl_cpu_row_tile *tile, ptl_cpu_range pairs)
{
    ptl_cpu_turn turning = {
        .cos = ptl_cpu_input_rows(tile, PTL_ROTARY_COS, pairs, tile->rooms[PTL_ROTARY_COS]),
        .sin = ptl_cpu_input_rows(tile, PTL_ROTARY_SIN, pairs, tile->rooms[PTL_ROTARY_SIN]),
        .rows = tile->rows,
        .pairs = pairs.count};
    const int sides = rotary->is_interleaved ? 1 : 2;
    const int spacing = rotary->is_interleaved ? 2 : 1;
    const ptl_cpu_range cols[] = {{spacing * pairs.first, spacing * pairs.count},
                                  {rotary->pairs + pairs.first, pairs.count}};
    for (int64_t i = 0; i < sides; i++) {
        turning.x[i] = ptl_cpu_input_rows(tile, PTL_ROTARY_X, cols[i],
                                          tile->rooms[PTL_ROTARY_X] + i * HALF_ROOM);
        turning.out[i] =
            ptl_cpu_result_rows(tile, cols[i], tile->rooms[PTL_ROWS_OUT] + i * HALF_ROOM);
    }
    turning.bytes_ahead = tile->rows * turning.x[0].stride;
    const ptl_cpu_layer_kernels *kernels = tile->unit->layer;
    (rotary->is_interleaved ? kernels->turn_neighbours : kernels->turn_halves)(&turning);
    for (int i = 0; i < sides; i++)
        ptl_cpu_finish_rows(tile, cols[i], turning.out[i]);
}

static void run_tile(const void *problem, ptl_cpu_row_tile *tile)
{
    const ptl_rotary *rotary = problem;
    for (int64_t first = 0; first < rotary->pairs; first += HALF_ROOM)
        turn(rotary, tile, ptl_cpu_range_within(first, rotary->pairs, HALF_ROOM));
    const int64_t width = rotary->rows.cols;
    for (int64_t first = 2 * rotary->pairs; first < width; first += PTL_CPU_ROOM_FLOATS) {
        const ptl_cpu_range cols = ptl_cpu_range_within(first, width, PTL_CPU_ROOM_FLOATS);
        ptl_cpu_finish_rows(
            tile, cols, ptl_cpu_widen_rows(tile, PTL_ROTARY_X, cols, tile->rooms[PTL_ROTARY_X]));
    }
}

portile_status ptl_cpu_rotary(void *state, const ptl_rotary *problem,
                              const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    ptl_note_kernel(device->unit.tile.unit, "rotary");
    const bool uses_rooms =
        !ptl_cpu_rows_are_contiguous(&problem->rows) || 2 * problem->pairs < problem->rows.cols;
    ptl_cpu_run_rows(device, &problem->rows, uses_rooms, run_tile, problem);
    return PORTILE_OK;
}
