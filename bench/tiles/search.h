/* Tries tiles on one product and one OpenCL device. It prints nothing. */
#ifndef BENCH_TILES_SEARCH_H
#define BENCH_TILES_SEARCH_H

#include "bench/implementations/implementation.h"
#include "space.h"

/* A product with its operands on the device. It points into itself, so it must not be copied. */
typedef struct tile_search {
    runner portile;
    pattern blocks;
    job current;
    tile_list candidates;
} tile_search;

/* Any outcome but OUTCOME_OK is explained in `portile.note`. Close it either way. */
outcome search_open(tile_search *search, const target *where, const work *task);
void search_close(tile_search *search);

/* Both fill in a row's status, note and kernel. All zero is the library's own choice. The status is
 * OUTCOME_REFUSED if the tile can't serve this product, and OUTCOME_FAILED if the driver rejects
 * it. The first makes one call, and so compiles the kernel; the second also times and checks it. */
result search_compile(tile_search *search, const ptl_forced *forced);
result search_measure(tile_search *search, const ptl_forced *forced);

#endif
