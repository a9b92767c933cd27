/* What NVIDIA's units share. */
#pragma once

#include "cl/tile/elements.cl"

#define LANE ((uint)get_local_id(0) % 32)
#define WARP ((uint)get_local_id(0) / 32)
#define SHARED(pointer) ((uint)(size_t)(pointer))

/* The byte offset of a 16-byte chunk in lines of `line_chunks`. Chunks trade places within a line,
 * so that eight lines read together lie in different banks. The map is linear under XOR, and is
 * the one that Hopper's TMA and wgmma know as a swizzle. */
INLINE uint swizzled(uint line_chunks, uint line, uint chunk)
{
    const uint spread = line_chunks < 8 ? line_chunks : 8;
    return (line * line_chunks + (chunk ^ (line * spread / 8 % spread))) * 16;
}

/* Four matrices of 8 chunks each; every lane gives the address of one chunk. */
INLINE uint4 load_matrices(uint address)
{
    uint x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE uint4 load_transposed_matrices(uint address)
{
    uint x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE uint4 load_chunk(uint address)
{
    uint x, y, z, w;
    __asm__ volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE void store_chunk(uint address, uint4 words)
{
    __asm__ volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(address), "r"(words.x),
                     "r"(words.y), "r"(words.z), "r"(words.w));
}

/* Two values rounded to nearest in a 16-bit type. */
INLINE uint pack_pair(int dtype, float low, float high)
{
    uint word;
    if (dtype == PTL_CL_F16)
        __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    else
        __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

INLINE float2 unpack_pair(int dtype, uint word)
{
    if (dtype == PTL_CL_BF16)
        return (float2)(as_float(word << 16), as_float(word & 0xffff0000));
    float low, high;
    __asm__("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; "
            "cvt.f32.f16 %1, high; }"
            : "=f"(low), "=f"(high)
            : "r"(word));
    return (float2)(low, high);
}

/* The value in the lane whose number differs by these bits. */
INLINE float from_other_lane(float value, int bits)
{
    float other;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=f"(other)
                     : "f"(value), "r"(bits));
    return other;
}

INLINE uint from_lane(uint value, uint lane)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
    return value;
}

/* A barrier that also tells whether the condition holds for any of the group's work-items. */
INLINE bool any_in_group(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "bar.red.or.pred holds, 0, holds;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds)::"memory");
    return holds;
}

INLINE void prefetch_line(const __global void *address)
{
    __asm__ volatile("prefetch.global.L2 [%0];" ::"l"((ulong)address));
}
