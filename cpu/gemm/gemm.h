/* The tiled GEMM, for dense, block-sparse and pair operands alike. */
#ifndef PTL_CPU_GEMM_GEMM_H
#define PTL_CPU_GEMM_GEMM_H

#include "cpu/runtime/device.h"
#include "src/core/tile.h"

portile_status ptl_cpu_gemm(void *state, const ptl_gemm *gemm, const portile_cl_events *events);

int ptl_cpu_list_tiles(void *state, ptl_tile *tiles, int capacity);

#endif
