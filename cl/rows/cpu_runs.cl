/* The quick way along a contiguous line on a CPU device: in runs of two vectors, with constant
 * types. A run of bf16 is split into its even and its odd values, which takes no shuffle. */
#pragma once

#include "cl/rows/cpu_rows.cl"

#define RUN (2 * WIDTH)
#define CACHE_LINE_BYTES 64
#define UNCACHED_BYTES (32 << 20) /* a result this large is not worth caching */

/* A compiler that makes the processor's own code, as PoCL's does, may have Clang's builtins. */
#define ON_X86 0
#define ON_ARM 0
#ifdef __has_builtin
#if defined(__x86_64__) && __has_builtin(__builtin_nontemporal_store)
#undef ON_X86
#define ON_X86 1
#elif defined(__aarch64__) && __has_builtin(__builtin_prefetch)
#undef ON_ARM
#define ON_ARM 1
#endif
#endif

#ifdef __ENDIAN_LITTLE__
#define LOW_HALF 0
#else
#define LOW_HALF 1
#endif

/* Makes a call for each float type, which it sees as the constant `type`. */
#define FOR_FLOAT_TYPE(dtype, call)         \
    do {                                    \
        if ((dtype) == PTL_CL_F32) {        \
            const int type = PTL_CL_F32;    \
            call;                           \
        } else if ((dtype) == PTL_CL_F16) { \
            const int type = PTL_CL_F16;    \
            call;                           \
        } else {                            \
            const int type = PTL_CL_BF16;   \
            call;                           \
        }                                   \
    } while (0)

INLINE __global char *address_of(int dtype, line x, long col)
{
    return (__global char *)x.data + (x.offset + col) * SIZE_OF(dtype);
}

/* The address may lie beyond its buffer. OpenCL's own prefetch does nothing in PoCL. */
INLINE void prefetch_address(ulong address)
{
#if ON_X86 || ON_ARM
    __builtin_prefetch((const void *)address, 0, 2);
#endif
}

/* Whether a team's results bypass the cache, for which their rows must be made of whole cache
 * lines. Work in place has just read each line that it writes, so it gains nothing. */
INLINE bool should_stream(const ptl_cl_rows *p, const team *t, long cols, __global void *x,
                          __global void *out)
{
    const int size = SIZE_OF(TYPE_OF(p, OUT));
    const ulong first = (ulong)out + t->offsets[OUT] * size;
    const ulong ends = first | p->tensors[OUT].outer_stride * size | cols * size;
    return ON_X86 && ends % CACHE_LINE_BYTES == 0 && first != (ulong)x + t->offsets[0] * size &&
           p->teams / p->bands * p->rows * cols >= UNCACHED_BYTES / size;
}

/* Orders streaming stores before those that tell of the kernel's end. */
INLINE void end_streaming(bool streamed)
{
#if ON_X86
    if (streamed)
        __builtin_ia32_sfence();
#endif
}

typedef struct __attribute__((packed)) unaligned_words {
    uint16 lanes;
} unaligned_words;

INLINE uint16 load_words(const __global char *from)
{
    return ((const __global unaligned_words *)from)->lanes;
}

INLINE void store_words(__global char *to, uint16 words, bool streams)
{
#if ON_X86
    if (streams) {
        /* The optimiser would merge a store of the whole with the plain one. */
        __builtin_nontemporal_store(words.lo, (__global uint8 *)to);
        __builtin_nontemporal_store(words.hi, (__global uint8 *)to + 1);
        return;
    }
#endif
    ((__global unaligned_words *)to)->lanes = words;
}

INLINE void load_run(int dtype, line x, long col, float16 *values)
{
    const __global char *from = address_of(dtype, x, col);
    const uint16 words = load_words(from);
    if (dtype == PTL_CL_F32) {
        values[0] = as_float16(words);
        values[1] = as_float16(load_words(from + sizeof words));
    } else if (dtype == PTL_CL_F16) {
        values[0] = vload_half16(0, (const __global half *)from);
        values[1] = vload_half16(1, (const __global half *)from);
    } else {
        values[LOW_HALF] = as_float16(words << 16);
        values[!LOW_HALF] = as_float16(words & 0xffff0000);
    }
}

/* In lanes of 16 bits, both vectors round at once. Taking 1 off the dropped half of an even value
 * keeps its tie from rounding up. */
INLINE uint8 bf16_pairs(uint8 low, uint8 high)
{
    const ushort16 kept = as_ushort16(low >> 16 | (high & 0xffff0000));
    const ushort16 dropped = as_ushort16((low & 0xffff) | high << 16);
    const ushort16 is_even = ~kept & (ushort)1;
    const ushort16 rest = dropped > is_even ? dropped - is_even : (ushort16)0;
    return as_uint8(kept + (rest >> (ushort)15));
}

/* Values for bf16 must have been computed from bf16 alone. These processors make a NaN with no
 * payload, or pass on an operand's, so rounding can't spoil it. */
INLINE uint16 roundable(float16 values)
{
    return ON_X86 || ON_ARM ? as_uint16(values) : values == values ? as_uint16(values) : 0x7fc00000;
}

INLINE void store_run(int dtype, line x, long col, const float16 *values, bool streams)
{
    __global char *to = address_of(dtype, x, col);
    uint16 words;
    if (dtype == PTL_CL_F32) {
        store_words(to, as_uint16(values[0]), streams);
        to += sizeof words;
        words = as_uint16(values[1]);
    } else if (dtype == PTL_CL_F16) {
        vstore_half16_rte(values[0], 0, (__private half *)&words);
        vstore_half16_rte(values[1], 1, (__private half *)&words);
    } else {
        const uint16 low = roundable(values[LOW_HALF]), high = roundable(values[!LOW_HALF]);
        words = (uint16)(bf16_pairs(low.lo, high.lo), bf16_pairs(low.hi, high.hi));
    }
    store_words(to, words, streams);
}
