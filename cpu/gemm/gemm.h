/* The tiled GEMM, for dense, block-sparse and pair operands alike. */
#ifndef PTL_CPU_GEMM_GEMM_H
#define PTL_CPU_GEMM_GEMM_H

#include "cpu/runtime/device.h"

portile_status ptl_cpu_gemm(ptl_cpu_device *device, const ptl_gemm *gemm);

#endif
