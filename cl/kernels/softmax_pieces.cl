/* A piece is the WIDTH entries of a row that one access moves. A load that is not wanted touches no
 * memory and gives zeros; widening is a step of its own, so that nothing waits for a load early. */

#define SIZE_OF(dtype) ((dtype) == PTL_CL_F32 ? 4 : 2)

typedef uint4 raw_piece;
#if WIDTH == 4
typedef float4 piece;
#define LANES ((int4)(0, 1, 2, 3))
#define NARROW(quad) (quad)
#else
typedef float piece;
#define LANES 0
#define NARROW(quad) ((quad).x)
#endif

#if ON_NVIDIA >= 80

/* Given branches, NVIDIA's compiler widens inside them, and so waits for each load in turn. Raw
 * pieces stay packed here, and the hardware rounds them. */
#define IF_WANTED(operand, instruction) \
    "{ .reg .pred wanted; setp.ne.b32 wanted, " operand ", 0; @wanted " instruction "; }"

INLINE raw_piece load_piece(int dtype, const __global char *from, int is_wanted)
{
    uint x = 0, y = 0, z = 0, w = 0;
    if (WIDTH * SIZE_OF(dtype) == 16)
        __asm__ volatile(IF_WANTED("%5", "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                         : "+r"(x), "+r"(y), "+r"(z), "+r"(w)
                         : "l"((ulong)from), "r"(is_wanted));
    else if (WIDTH * SIZE_OF(dtype) == 8)
        __asm__ volatile(IF_WANTED("%3", "ld.global.v2.b32 {%0, %1}, [%2]")
                         : "+r"(x), "+r"(y)
                         : "l"((ulong)from), "r"(is_wanted));
    else if (dtype == PTL_CL_F32)
        __asm__ volatile(IF_WANTED("%2", "ld.global.b32 %0, [%1]")
                         : "+r"(x)
                         : "l"((ulong)from), "r"(is_wanted));
    else
        __asm__ volatile(IF_WANTED("%2", "ld.global.u16 %0, [%1]")
                         : "+r"(x)
                         : "l"((ulong)from), "r"(is_wanted));
    return (uint4)(x, y, z, w);
}

INLINE piece widened(int dtype, raw_piece bits)
{
    return NARROW(dtype == PTL_CL_F32
                      ? as_float4(bits)
                      : (float4)(unpack_pair(dtype, bits.x), unpack_pair(dtype, bits.y)));
}

INLINE void store_piece(__global char *to, piece values, int is_wanted)
{
    const float4 quad = (float4)(values);
    if (WIDTH * SIZE_OF(OUT_TYPE) == 16)
        __asm__ volatile(IF_WANTED("%1", "st.global.v4.f32 [%0], {%2, %3, %4, %5}")::"l"((ulong)to),
                         "r"(is_wanted), "f"(quad.x), "f"(quad.y), "f"(quad.z), "f"(quad.w));
    else if (WIDTH * SIZE_OF(OUT_TYPE) == 8)
        __asm__ volatile(IF_WANTED("%1", "st.global.v2.b32 [%0], {%2, %3}")::"l"((ulong)to),
                         "r"(is_wanted), "r"(pack_pair(OUT_TYPE, quad.x, quad.y)),
                         "r"(pack_pair(OUT_TYPE, quad.z, quad.w)));
    else if (OUT_TYPE == PTL_CL_F32)
        __asm__ volatile(IF_WANTED("%1", "st.global.f32 [%0], %2")::"l"((ulong)to), "r"(is_wanted),
                         "f"(quad.x));
    else
        __asm__ volatile(IF_WANTED("%1", "st.global.u16 [%0], %2")::"l"((ulong)to), "r"(is_wanted),
                         "r"(pack_pair(OUT_TYPE, quad.x, 0)));
}

#else

INLINE raw_piece load_piece(int dtype, const __global char *from, int is_wanted)
{
    if (!is_wanted)
        return 0;
    return WIDTH == 4 ? load_quad(dtype, from, 0) : (uint4)load_one(dtype, from, 0);
}

INLINE piece widened(int dtype, raw_piece bits)
{
    return NARROW(to_floats(dtype, bits));
}

INLINE void store_piece(__global char *to, piece values, int is_wanted)
{
    if (is_wanted && WIDTH == 4)
        store_quad(OUT_TYPE, to, 0, to_bits(OUT_TYPE, (float4)(values)));
    else if (is_wanted)
        store_one(OUT_TYPE, to, 0, to_bits(OUT_TYPE, (float4)(values)).x);
}

#endif
