/* Access to a line of elements on a CPU device, 16 at a time. */
#pragma once

#include "cl/tile/elements.cl"

#define WIDTH 16
#define LANES ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))

/* Makes a call for each step of a range. It sees `index`, and the `count` of its lanes. */
#define FOR_EACH_STEP(index, first, end, step, call)                             \
    do {                                                                         \
        long index = (first);                                                    \
        NO_UNROLL                                                                \
        for (const int count = (step); index + (step) <= (end); index += (step)) \
            call;                                                                \
        const int count = (end) - index;                                         \
        if (count > 0)                                                           \
            call;                                                                \
    } while (0)

#define FOR_EACH_VECTOR(first, end, call) FOR_EACH_STEP(col, first, end, WIDTH, call)

typedef struct line {
    __global void *data;
    long offset, stride;
    int dtype; /* 0 if the tensor is absent */
} line;

INLINE_ON_GPU void gather(int dtype, const __global void *data, long offset, long stride, int count,
                          uint *bits)
{
    NO_UNROLL
    for (int i = 0; i < count; i++)
        bits[i] = load_one(dtype, data, offset + i * stride);
}

INLINE_ON_GPU void scatter(int dtype, __global void *data, long offset, long stride, int count,
                           const uint *bits)
{
    NO_UNROLL
    for (int i = 0; i < count; i++)
        store_one(dtype, data, offset + i * stride, bits[i]);
}

/* The lanes from `count` on are 0. */
INLINE uint16 load_bits(line x, long col, int count)
{
    if (count == WIDTH && x.stride == 1)
        return x.dtype == PTL_CL_F32
                   ? vload16(0, (const __global uint *)x.data + x.offset + col)
                   : convert_uint16(vload16(0, (const __global ushort *)x.data + x.offset + col));
    if (count == WIDTH / 2 && x.stride == 1)
        return (uint16)(x.dtype == PTL_CL_F32
                            ? vload8(0, (const __global uint *)x.data + x.offset + col)
                            : convert_uint8(
                                  vload8(0, (const __global ushort *)x.data + x.offset + col)),
                        (uint8)0);
    uint16 bits = 0;
    gather(x.dtype, x.data, x.offset + col * x.stride, x.stride, count, (uint *)&bits);
    return bits;
}

/* PoCL's vstore16 would store values that were just rounded to f16 one at a time. */
typedef struct __attribute__((packed)) unaligned_halves {
    ushort16 lanes;
} unaligned_halves;

INLINE void store_bits(line x, long col, int count, uint16 bits)
{
    if (count == WIDTH / 2 && x.stride == 1 && x.dtype == PTL_CL_F32) {
        vstore8(bits.lo, 0, (__global uint *)x.data + x.offset + col);
    } else if (count == WIDTH / 2 && x.stride == 1) {
        vstore8(convert_ushort8(bits.lo), 0, (__global ushort *)x.data + x.offset + col);
    } else if (count < WIDTH || x.stride != 1) {
        const uint16 copy = bits;
        scatter(x.dtype, x.data, x.offset + col * x.stride, x.stride, count, (const uint *)&copy);
    } else if (x.dtype == PTL_CL_F32) {
        vstore16(bits, 0, (__global uint *)x.data + x.offset + col);
    } else {
        ((__global unaligned_halves *)((__global ushort *)x.data + x.offset + col))->lanes =
            convert_ushort16(bits);
    }
}

INLINE float16 load_values(line x, long col, int count)
{
    const uint16 bits = load_bits(x, col, count);
    if (x.dtype != PTL_CL_F16)
        return as_float16(x.dtype == PTL_CL_BF16 ? bits << 16 : bits);
    const ushort16 halves = convert_ushort16(bits);
    return vload_half16(0, (const __private half *)&halves);
}

INLINE void store_values(line x, long col, int count, float16 values)
{
    uint16 bits = as_uint16(values);
    if (x.dtype == PTL_CL_BF16) {
        bits = values == values ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
    } else if (x.dtype == PTL_CL_F16) {
        ushort16 halves;
        vstore_half16_rte(values, 0, (__private half *)&halves);
        bits = convert_uint16(halves);
    }
    store_bits(x, col, count, bits);
}
