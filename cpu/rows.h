/* Runs an operation on rows, in tiles that are widened to f32 on the stack. */
#ifndef PTL_CPU_ROWS_H
#define PTL_CPU_ROWS_H

#include "cpu/runtime/device.h"
#include "src/core/rows.h"

/* A tile is one row, or else has at most this many rows, and elements. */
enum { PTL_CPU_TILE_ROWS = 64, PTL_CPU_ROOM_FLOATS = 2048 };

typedef struct ptl_cpu_row_tile {
    const ptl_cpu_unit *unit;
    ptl_cpu_view views[PTL_ROWS_TENSORS]; /* an absent tensor has no data */
    int rows;
    _Alignas(PTL_CPU_LINE_BYTES) float rooms[PTL_ROWS_TENSORS][PTL_CPU_ROOM_FLOATS];
} ptl_cpu_row_tile;

typedef void ptl_cpu_row_tile_fn(const void *problem, ptl_cpu_row_tile *tile);

/* Calls `run` for each tile, on as many threads as repay waking. */
void ptl_cpu_run_rows(ptl_cpu_device *device, const ptl_rows *rows, ptl_cpu_row_tile_fn *run,
                      const void *problem);

/* Some columns of an input's rows: where they lie if they are contiguous f32, else in `room`. */
ptl_cpu_floats ptl_cpu_widen_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                  float *room);

/* The same place for some columns of the result. Once it is filled, ptl_cpu_round_rows follows. */
ptl_cpu_floats ptl_cpu_result_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, float *room);
void ptl_cpu_round_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, ptl_cpu_floats results);

#endif
