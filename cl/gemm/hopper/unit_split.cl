/* Unit: f32 on Hopper's tensor cores. split.cl says how. */
#include "cl/gemm/hopper/repair.cl"
#include "cl/gemm/hopper/split_feed.cl"

#include "cl/gemm/main_loop.cl"
