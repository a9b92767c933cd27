/* A bias whose rows are all alike, and the activation, applied to accumulators where they lie. Each
 * warp loads the tile's columns once, spread over its lanes. */
#pragma once

#include "cl/gemm/epilogue.cl"
#include "cl/gemm/hopper/accumulators.cl"
#include "cl/gemm/hopper/tasks.cl"

typedef struct tile_bias {
    const __global void *data;
    long origin;
    uint columns[WARP_N / 32]; /* the bits of columns 2*LANE and the next, of each square */
} tile_bias;

INLINE void load_columns_as(int dtype, const ptl_cl_gemm *p, int first, tile_bias *bias)
{
    const int col = first + 2 * LANE, left = (int)p->n - col;
    long offset = bias->origin + col * p->bias.inner_stride;
    UNROLL
    for (int i = 0; i < WARP_N / 32; i++) {
        bias->columns[i] =
            dtype && i / 2 * 64 + i % 2 < left ? load_one(dtype, bias->data, offset) : 0;
        offset += (i % 2 ? 63 : 1) * p->bias.inner_stride;
    }
}

/* Each size of element has its own run of loads, so that they are all under way at once. */
INLINE void load_columns(const ptl_cl_gemm *p, const destination *to, tile_bias *bias)
{
#if IS_FUSED
    bias->origin = to->bias_origin;
    if (p->bias_dtype == PTL_CL_F32)
        load_columns_as(PTL_CL_F32, p, to->col, bias);
    else if (p->bias_dtype)
        load_columns_as(DTYPE, p, to->col, bias);
    else
        load_columns_as(0, p, to->col, bias);
#endif
}

/* The value in lane 4*which + LANE % 4. The mask keeps those two bits, so no register has to. */
INLINE float from_quad(float value, int which)
{
    float other;
    __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 0x31f, -1;"
                     : "=f"(other)
                     : "f"(value), "r"(4 * which));
    return other;
}

/* For the 32 accumulators of the square that starts at column `col` of the tile. It applies
 * alpha too. */
INLINE void activate_square(const ptl_cl_gemm *p, float alpha, const tile_bias *bias, int col,
                            bool is_rough, float *acc)
{
    const uint2 bits = (uint2)(bias->columns[col / 32], bias->columns[col / 32 + 1]);
    const float4 held = to_floats(p->bias_dtype, bits.xyxy);
    UNROLL
    for (int j = 0; j < 8; j++) {
        const float2 added = (float2)(from_quad(held.x, j), from_quad(held.y, j));
        float *four = acc + 4 * j;
        const float4 sums = (float4)(four[0], four[1], four[2], four[3]);
        const float4 values = activate(ACTIVATION, is_rough, alpha * sums + added.xyxy);
        four[0] = values.x;
        four[1] = values.y;
        four[2] = values.z;
        four[3] = values.w;
    }
    /* Else the compiler leaves each last step until the store, and spills what that needs. */
    pin_registers(acc, 32);
}
