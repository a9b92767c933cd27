/* The tiles that are worth trying on an OpenCL device. ptl_force() checks nothing, so each kernel's
 * constraints are kept here. */
#ifndef BENCH_TILES_SPACE_H
#define BENCH_TILES_SPACE_H

#include "cl/device.h"

typedef struct tile_list {
    ptl_tile *tiles;
    size_t count;
} tile_list;

/* For each usable unit, the library's own tiles and then others. The caller frees `tiles`. */
tile_list list_candidates(const ptl_cl_device *device, bool has_sparse_operand);

typedef struct tile_name {
    char text[96];
} tile_name;

/* As "mma 128x128x64 part 64x64 stages 3 resident 2". */
tile_name name_tile(const ptl_tile *tile);

#endif
