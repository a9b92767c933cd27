/* A piece is the WIDTH entries of a row that one access moves. A load that is not wanted touches no
 * memory and gives zeros; widening is a step of its own, so that nothing waits for a load early. */
#pragma once

#include "cl/softmax/subnormals.cl"

#define SIZE_OF(dtype) ((dtype) == PTL_CL_F32 ? 4 : 2)

#if STAGED
#define ROW_SPACE __local
#define PTX_SPACE "shared"
#else
#define ROW_SPACE __global
#define PTX_SPACE "global"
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

/* Given branches, NVIDIA's compiler widens inside them, and so waits for each load in turn. Raw
 * pieces stay packed here, and the hardware rounds them. */
#define IF_WANTED(operand, instruction) \
    "{ .reg .pred wanted; setp.ne.b32 wanted, " operand ", 0; @wanted " instruction "; }"

/* What is done with leaves the cache first, which keeps more of a long row for its second pass. */
#if STREAMED
#define STORE "st.global.cs"
#else
#define STORE "st." PTX_SPACE
#endif

#define LOAD_AS(load)                                                           \
    if (width * SIZE_OF(dtype) == 16)                                           \
        __asm__ volatile(IF_WANTED("%5", load ".v4.b32 {%0, %1, %2, %3}, [%4]") \
                         : "+r"(x), "+r"(y), "+r"(z), "+r"(w)                   \
                         : "l"((ulong)from), "r"(is_wanted));                   \
    else if (width * SIZE_OF(dtype) == 8)                                       \
        __asm__ volatile(IF_WANTED("%3", load ".v2.b32 {%0, %1}, [%2]")         \
                         : "+r"(x), "+r"(y)                                     \
                         : "l"((ulong)from), "r"(is_wanted));                   \
    else if (dtype == PTL_CL_F32)                                               \
        __asm__ volatile(IF_WANTED("%2", load ".b32 %0, [%1]")                  \
                         : "+r"(x)                                              \
                         : "l"((ulong)from), "r"(is_wanted));                   \
    else                                                                        \
        __asm__ volatile(IF_WANTED("%2", load ".u16 %0, [%1]")                  \
                         : "+r"(x)                                              \
                         : "l"((ulong)from), "r"(is_wanted))

INLINE raw_piece load_piece(int width, int dtype, const ROW_SPACE char *from, int is_wanted,
                            bool is_reread)
{
    uint x = 0, y = 0, z = 0, w = 0;
    if (STREAMED && is_reread) {
        LOAD_AS("ld.global.cs");
    } else {
        LOAD_AS("ld." PTX_SPACE);
    }
    return (uint4)(x, y, z, w);
}

INLINE float4 widened(int dtype, raw_piece bits)
{
    return dtype == PTL_CL_F32 ? as_float4(bits)
                               : (float4)(unpack_pair(dtype, bits.x), unpack_pair(dtype, bits.y));
}

INLINE void store_piece(int width, ROW_SPACE char *to, float4 values, int is_wanted)
{
    if (width * SIZE_OF(OUT_TYPE) == 16)
        __asm__ volatile(IF_WANTED("%1", STORE ".v4.f32 [%0], {%2, %3, %4, %5}")::"l"((ulong)to),
                         "r"(is_wanted), "f"(values.x), "f"(values.y), "f"(values.z),
                         "f"(values.w));
    else if (width * SIZE_OF(OUT_TYPE) == 8)
        __asm__ volatile(IF_WANTED("%1", STORE ".v2.b32 [%0], {%2, %3}")::"l"((ulong)to),
                         "r"(is_wanted), "r"(pack_pair(OUT_TYPE, values.x, values.y)),
                         "r"(pack_pair(OUT_TYPE, values.z, values.w)));
    else if (OUT_TYPE == PTL_CL_F32)
        __asm__ volatile(IF_WANTED("%1", STORE ".f32 [%0], %2")::"l"((ulong)to), "r"(is_wanted),
                         "f"(values.x));
    else
        __asm__ volatile(IF_WANTED("%1", STORE ".u16 [%0], %2")::"l"((ulong)to), "r"(is_wanted),
                         "r"(pack_pair(OUT_TYPE, values.x, 0)));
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
