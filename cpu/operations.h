/* The operations' entries in the dispatch table. `state` is the ptl_cpu_device. */
#ifndef PTL_CPU_OPERATIONS_H
#define PTL_CPU_OPERATIONS_H

#include "cpu/runtime/device.h"
#include "src/core/attention.h"
#include "src/core/taylor.h"
#include "src/core/tile.h"

portile_status ptl_cpu_elementwise(void *state, const ptl_elementwise *problem,
                                   const portile_cl_events *events);
portile_status ptl_cpu_gemm(void *state, const ptl_gemm *gemm, const portile_cl_events *events);
portile_status ptl_cpu_softmax(void *state, const ptl_softmax *problem,
                               const portile_cl_events *events);
portile_status ptl_cpu_taylor(void *state, const ptl_taylor *problem,
                              const portile_cl_events *events);
portile_status ptl_cpu_taylor_backward(void *state, const ptl_taylor_backward *problem,
                                       const portile_cl_events *events);
portile_status ptl_cpu_k_cross_backward(void *state, const ptl_k_cross_backward *problem,
                                        const portile_cl_events *events);
portile_status ptl_cpu_attention(void *state, const ptl_attention *problem,
                                 const portile_cl_events *events);
portile_status ptl_cpu_attention_backward(void *state, const ptl_attention_backward *problem,
                                          const portile_cl_events *events);
portile_status ptl_cpu_merge_attention(void *state, const ptl_merge_attention *problem,
                                       const portile_cl_events *events);

int ptl_cpu_list_tiles(void *state, ptl_tile *tiles, int capacity);

#endif
