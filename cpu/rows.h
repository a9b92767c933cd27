/* Runs an operation on rows, in tiles. Rows that are not contiguous pass through the stack. */
#ifndef PTL_CPU_ROWS_H
#define PTL_CPU_ROWS_H

#include "cpu/runtime/device.h"
#include "src/core/rows.h"

/* A tile is one row, or else has at most this many rows, and as many elements as fit a room. One
 * that uses no room is larger, as setting a tile up takes long beside 16-bit arithmetic. */
enum { PTL_CPU_TILE_ROWS = 64, PTL_CPU_ROOM_FLOATS = 2048, PTL_CPU_ROOMLESS_ELEMENTS = 8192 };

typedef struct ptl_cpu_row_tile {
    const ptl_cpu_unit *unit;
    ptl_cpu_view views[PTL_ROWS_TENSORS]; /* an absent tensor has no data */
    int rows;
    int64_t rows_after;  /* that the views go on for */
    bool bypasses_cache; /* the result is too large to be worth caching */
    _Alignas(PTL_CPU_LINE_BYTES) float rooms[PTL_ROWS_TENSORS][PTL_CPU_ROOM_FLOATS];
} ptl_cpu_row_tile;

typedef void ptl_cpu_row_tile_fn(const void *problem, ptl_cpu_row_tile *tile);

/* Calls `run` for each tile, on as many threads as repay waking. */
void ptl_cpu_run_rows(ptl_cpu_device *device, const ptl_rows *rows, bool uses_rooms,
                      ptl_cpu_row_tile_fn *run, const void *problem);

/* If so, ptl_cpu_input_rows and ptl_cpu_result_rows use no room. */
bool ptl_cpu_rows_are_contiguous(const ptl_rows *rows);

/* Some columns of an input's rows: where they lie if they are contiguous, else as f32 in `room`. */
ptl_cpu_lines ptl_cpu_input_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                 float *room);

/* The same, but always as f32. */
ptl_cpu_lines ptl_cpu_widen_rows(const ptl_cpu_row_tile *tile, int tensor, ptl_cpu_range cols,
                                 float *room);

/* The place for some columns of the result. Once it is filled, ptl_cpu_finish_rows follows. */
ptl_cpu_lines ptl_cpu_result_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, float *room);

/* Rounds rows of f32 into the result, unless they are its own. */
void ptl_cpu_finish_rows(const ptl_cpu_row_tile *tile, ptl_cpu_range cols, ptl_cpu_lines results);

#endif
