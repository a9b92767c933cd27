/* A piece is the WIDTH entries of a row that one access moves. A load that is not wanted touches no
 * memory and gives zeros; they stay packed until widened, so that nothing waits for a load early.
 */
#pragma once

#include "cl/rows/long_sum.cl"

#ifndef USES_PTX
#define USES_PTX 0
#elif USES_PTX
#include "cl/tile/ptx.cl"
#endif

/* Only softmax's kernels define these: see its config.h. */
#ifndef STAGED
#define STAGED 0
#define STREAMED 0
#define BACKWARD 0
#endif

#if STAGED
#define ROW_SPACE __local
#else
#define ROW_SPACE __global
#endif

typedef uint4 raw_piece;
#if WIDTH == 4
typedef float4 piece;
#define LANES ((int4)(0, 1, 2, 3))
#define NARROW(four) (four)
#else
typedef float piece;
#define LANES 0
#define NARROW(four) ((four).x)
#endif

INLINE void add_to(long_sum *total, piece parts)
{
#if WIDTH == 4
    add_part(total, (parts.x + parts.y) + (parts.z + parts.w));
#else
    add_part(total, parts);
#endif
}

#if USES_PTX

/* What is done with leaves the cache first, which keeps more of a long row for its second pass. */
#define SPACE(is_done) (STAGED ? IN_LOCAL : STREAMED && (is_done) ? IN_GLOBAL_ONCE : IN_GLOBAL)

INLINE raw_piece load_piece(int width, int dtype, const ROW_SPACE char *from, int is_wanted,
                            bool is_reread)
{
    return load_if(is_wanted, SPACE(is_reread), width * SIZE_OF(dtype), (ulong)from);
}

INLINE float4 widened(int dtype, raw_piece bits)
{
    return dtype == PTL_CL_F32 ? as_float4(bits)
                               : (float4)(unpack_pair(dtype, bits.x), unpack_pair(dtype, bits.y));
}

INLINE void store_raw_piece(int width, int dtype, ROW_SPACE char *to, raw_piece bits, int is_wanted)
{
    store_if(is_wanted, SPACE(true), width * SIZE_OF(dtype), (ulong)to, bits);
}

INLINE void store_piece(int width, int dtype, ROW_SPACE char *to, float4 values, int is_wanted)
{
    const uint2 packed = (uint2)(pack_pair(dtype, values.x, width == 4 ? values.y : 0),
                                 width == 4 ? pack_pair(dtype, values.z, values.w) : 0);
    store_raw_piece(width, dtype, to, dtype == PTL_CL_F32 ? as_uint4(values) : packed.xyxy,
                    is_wanted);
}

#else

INLINE raw_piece load_piece(int width, int dtype, const ROW_SPACE char *from, int is_wanted,
                            bool is_reread)
{
    if (!is_wanted)
        return 0;
    if (dtype == PTL_CL_F32)
        return width == 4 ? *(const ROW_SPACE uint4 *)from : (uint4)(*(const ROW_SPACE uint *)from);
    return width == 4 ? as_uint2(*(const ROW_SPACE ulong *)from).xyxy
                      : (uint4)(*(const ROW_SPACE ushort *)from);
}

INLINE float4 widened(int dtype, raw_piece bits)
{
    if (dtype != PTL_CL_F16)
        return as_float4(dtype == PTL_CL_F32 ? bits
                                             : (bits.xxyy << (uint4)(16, 0, 16, 0)) & 0xffff0000);
    const ushort4 halves = as_ushort4(bits.xy);
    return vload_half4(0, (const __private half *)&halves);
}

INLINE void store_raw_piece(int width, int dtype, ROW_SPACE char *to, raw_piece bits, int is_wanted)
{
    if (!is_wanted)
        return;
    if (dtype == PTL_CL_F32 && width == 4)
        *(ROW_SPACE float4 *)to = as_float4(bits);
    else if (dtype == PTL_CL_F32)
        *(ROW_SPACE float *)to = as_float(bits.x);
    else if (width == 4)
        *(ROW_SPACE uint2 *)to = bits.xy;
    else
        *(ROW_SPACE ushort *)to = (ushort)bits.x;
}

INLINE void store_piece(int width, int dtype, ROW_SPACE char *to, float4 values, int is_wanted)
{
    if (!is_wanted)
        return;
    /* NVIDIA's compiler would store f16 to the row one element at a time. */
    ushort4 halves;
    if (dtype == PTL_CL_F16)
        vstore_half4_rte(values, 0, (__private half *)&halves);
    else
        halves = convert_ushort4(to_bits(dtype, values));
    if (dtype == PTL_CL_F32)
        store_raw_piece(width, dtype, to, as_uint4(values), true);
    else if (width == 4)
        store_raw_piece(width, dtype, to, as_uint2(halves).xyxy, true);
    else
        store_raw_piece(width, dtype, to, (raw_piece)halves.x, true);
}

#endif
