/* The inline PTX of the unit mma, from Ampere on. Only Hopper's units have any elsewhere, and
 * self_test.cl runs all that is here. Parameters that choose an instruction must be constants. */
#pragma once

#include "cl/tile/elements.cl"

typedef uint shared_address;
#define SHARED(pointer) ((shared_address)(size_t)(pointer))

/* Four matrices of 8 chunks each; every lane gives the address of one chunk. */
INLINE uint4 load_matrices(shared_address address)
{
    uint x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE uint4 load_transposed_matrices(shared_address address)
{
    uint x, y, z, w;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE uint4 load_chunk(shared_address address)
{
    uint x, y, z, w;
    __asm__ volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                     : "r"(address));
    return (uint4)(x, y, z, w);
}

INLINE void store_chunk(shared_address address, uint4 words)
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

/* Two products of bf16 values, each as what rounding keeps and what it misses. Adding -0 changes
 * nothing, and Ampere can't multiply these without adding. */
INLINE void multiply_in_bf16(uint x, uint y, uint *parts)
{
    __asm__("{\n.reg .b32 negated;\nfma.rn.bf16x2 %0, %2, %3, %4;\nneg.bf16x2 negated, %0;\n"
            "fma.rn.bf16x2 %1, %2, %3, negated;\n}"
            : "=&r"(parts[0]), "=r"(parts[1])
            : "r"(x), "r"(y), "r"(0x80008000));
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

INLINE void prefetch_line(const __global void *address)
{
    __asm__ volatile("prefetch.global.L2 [%0];" ::"l"((ulong)address));
}

/* Copies `bytes`, which is 4, 8 or 16, of which all after the first `valid` arrive as zeros. */
INLINE void copy_async(shared_address to, const __global void *from, int bytes, int valid)
{
#define COPY(cache, size)                                                          \
    __asm__ volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], " size \
                     ", %2;" ::"r"(to),                                            \
                     "l"((ulong)from), "r"(valid)                                  \
                     : "memory")
    if (bytes == 16)
        COPY("cg", "16");
    else if (bytes == 8)
        COPY("ca", "8");
    else
        COPY("ca", "4");
#undef COPY
}

INLINE void commit_copies(void)
{
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
}

#define AWAIT_COPIES(groups_left) \
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(groups_left) : "memory")

/* 16 x 16 times 16 x 8. A lane's accumulators are two columns of two rows. */
INLINE void multiply_16x8(int dtype, float *acc, uint4 a, uint2 b)
{
#define MMA(type)                                                                      \
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "    \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])          \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
    if (dtype == PTL_CL_F16)
        MMA("f16");
    else
        MMA("bf16");
#undef MMA
}

/* Gives 0 for a subnormal result, on which the built-in exp2 spends as much again. */
INLINE float quick_exp2(float x)
{
    float power;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
}

INLINE float quick_reciprocal(float x)
{
    float reciprocal;
    __asm__("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}

/* The lesser, or NaN if either is. */
INLINE float min_or_nan(float x, float y)
{
    float least;
    __asm__("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(x), "f"(y));
    return least;
}

/* Takes subnormal factors and products as 0. */
INLINE float multiply_ftz(float x, float y)
{
    float product;
    __asm__("mul.ftz.f32 %0, %1, %2;" : "=f"(product) : "f"(x), "f"(y));
    return product;
}

/* Each hexadecimal digit of `choices` picks one of the eight bytes. */
INLINE uint pick_bytes(uint low, uint high, uint choices)
{
    uint word;
    __asm__("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(choices));
    return word;
}

/* Accesses of 2, 4, 8 or 16 bytes with a predicate. Given a branch instead, NVIDIA's compiler moves
 * the conversion of a value inside it, and so waits for each load in turn. */
#define IN_GLOBAL 0
#define IN_GLOBAL_ONCE 1 /* the line is the first to leave the cache afterwards */
#define IN_LOCAL 2

#define IF_WANTED(operand, instruction) \
    "{ .reg .pred wanted; setp.ne.b32 wanted, " operand ", 0; @wanted " instruction "; }"
#define BY_SIZE(access, name)                       \
    if (bytes == 16)                                \
        access(name ".v4.b32", "{%0, %1, %2, %3}"); \
    else if (bytes == 8)                            \
        access(name ".v2.b32", "{%0, %1}");         \
    else if (bytes == 4)                            \
        access(name ".b32", "%0");                  \
    else                                            \
        access(name ".u16", "%0")
#define BY_SPACE(access, verb)              \
    if (space == IN_GLOBAL) {               \
        BY_SIZE(access, verb ".global");    \
    } else if (space == IN_GLOBAL_ONCE) {   \
        BY_SIZE(access, verb ".global.cs"); \
    } else {                                \
        BY_SIZE(access, verb ".shared");    \
    }

/* What isn't loaded is 0. */
INLINE uint4 load_if(int is_wanted, int space, int bytes, ulong address)
{
    uint x = 0, y = 0, z = 0, w = 0;
#define LOAD(name, registers)                                     \
    __asm__ volatile(IF_WANTED("%5", name " " registers ", [%4]") \
                     : "+r"(x), "+r"(y), "+r"(z), "+r"(w)         \
                     : "l"(address), "r"(is_wanted))
    BY_SPACE(LOAD, "ld")
#undef LOAD
    return (uint4)(x, bytes >= 8 ? y : 0, bytes == 16 ? z : 0, bytes == 16 ? w : 0);
}

INLINE void store_if(int is_wanted, int space, int bytes, ulong address, uint4 words)
{
#define STORE(name, registers)                                                              \
    __asm__ volatile(IF_WANTED("%5", name " [%4], " registers)::"r"(words.x), "r"(words.y), \
                     "r"(words.z), "r"(words.w), "l"(address), "r"(is_wanted))
    BY_SPACE(STORE, "st")
#undef STORE
}
