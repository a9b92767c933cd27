/* A piece is the WIDTH entries of a row that one access moves. A load that is not wanted touches no
 * memory and gives zeros; widening is a step of its own, so that nothing waits for a load early. */
#pragma once

#include "cl/softmax/subnormals.cl"

#define SIZE_OF(dtype) ((dtype) == PTL_CL_F32 ? 4 : 2)

#if STAGED
#define ROW_SPACE __local
#else
#define ROW_SPACE __global
#endif

typedef uint4 raw_piece;
#if WIDTH == 4
#define LANES ((int4)(0, 1, 2, 3))
#define NARROW(four) (four)
#else
#define LANES 0
#define NARROW(four) ((four).x)
#endif

#if USES_PTX

/* Raw pieces stay packed here, and the hardware rounds them. What is done with leaves the cache
 * first, which keeps more of a long row for its second pass. */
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

INLINE void store_piece(int width, ROW_SPACE char *to, float4 values, int is_wanted)
{
    const uint2 packed = (uint2)(pack_pair(OUT_TYPE, values.x, width == 4 ? values.y : 0),
                                 width == 4 ? pack_pair(OUT_TYPE, values.z, values.w) : 0);
    store_if(is_wanted, SPACE(true), width * SIZE_OF(OUT_TYPE), (ulong)to,
             OUT_TYPE == PTL_CL_F32 ? as_uint4(values) : packed.xyxy);
}

#else

INLINE raw_piece load_piece(int width, int dtype, const ROW_SPACE char *from, int is_wanted,
                            bool is_reread)
{
    if (!is_wanted)
        return 0;
    if (dtype == PTL_CL_F32)
        return width == 4 ? *(const ROW_SPACE uint4 *)from : (uint4)(*(const ROW_SPACE uint *)from);
    return width == 4 ? convert_uint4(*(const ROW_SPACE ushort4 *)from)
                      : (uint4)(*(const ROW_SPACE ushort *)from);
}

INLINE float4 widened(int dtype, raw_piece bits)
{
    return to_floats(dtype, bits);
}

INLINE void store_piece(int width, ROW_SPACE char *to, float4 values, int is_wanted)
{
    if (!is_wanted)
        return;
    const uint4 bits = to_bits(OUT_TYPE, values);
    if (OUT_TYPE == PTL_CL_F32 && width == 4)
        *(ROW_SPACE uint4 *)to = bits;
    else if (OUT_TYPE == PTL_CL_F32)
        *(ROW_SPACE uint *)to = bits.x;
    else if (width == 4)
        *(ROW_SPACE ushort4 *)to = convert_ushort4(bits);
    else
        *(ROW_SPACE ushort *)to = (ushort)bits.x;
}

#endif
