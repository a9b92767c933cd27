/* Lifting multiplies bf16 values by a power of two, for a unit that takes subnormals as zero.
 * These loops are plain C that the compiler vectorises, so tests can run them on any host. No float
 * in them is subnormal, as that would be slow on the same processors. */
#ifndef PTL_CPU_UNITS_LIFT_H
#define PTL_CPU_UNITS_LIFT_H

#include "cpu/view.h"

enum { PTL_CPU_BF16_MAGNITUDE = 0x7fff, PTL_CPU_BF16_INFINITY = 0x7f80 };

/* For a bf16 in the upper half of `bits`. */
static inline uint32_t ptl_cpu_lift_one(uint32_t bits, int exponent)
{
    const uint32_t field = bits & 0x7f800000;
    /* A subnormal borrows a leading one, which the subtraction takes back. */
    const uint32_t borrowed = field == 0 ? (uint32_t)(exponent + 1) << 23 : 0;
    const uint32_t raise = field == 0 || field == 0x7f800000 ? 0 : (uint32_t)exponent << 23;
    const uint32_t sign = bits & 0x80000000;
    const float raised = ptl_cpu_float_of((bits ^ sign) + raise + borrowed);
    return sign | ptl_cpu_bits_of(raised - ptl_cpu_float_of(borrowed));
}

/* Each word holds two bf16, or one that is widened. The results must be normal, or stay zero, Inf
 * or NaN. */
static inline void ptl_cpu_lift_words(float *words, int64_t count, int exponent)
{
    for (int64_t i = 0; i < count; i++) {
        const uint32_t bits = ptl_cpu_bits_of(words[i]);
        words[i] = ptl_cpu_float_of(ptl_cpu_lift_one(bits & 0xffff0000, exponent) |
                                    ptl_cpu_lift_one(bits << 16, exponent) >> 16);
    }
}

PTL_SPECIALISED int16_t ptl_cpu_largest_in_line(const char *line, int64_t count, int64_t stride,
                                                int16_t largest)
{
    for (int64_t i = 0; i < count; i++) {
        int16_t bits;
        memcpy(&bits, line + i * stride * (int64_t)sizeof bits, sizeof bits);
        const int16_t magnitude = (int16_t)(bits & PTL_CPU_BF16_MAGNITUDE);
        const int16_t finite = (int16_t)(magnitude & -(magnitude < PTL_CPU_BF16_INFINITY));
        largest = (int16_t)(finite > largest ? finite : largest);
    }
    return largest;
}

/* How far the bits of the largest finite magnitude lie below PTL_CPU_BF16_MAGNITUDE. */
static inline unsigned ptl_cpu_least_headroom(const ptl_cpu_view *from, int64_t rows, int64_t cols)
{
    const bool by_rows = from->row_stride != 1 || from->col_stride == 1;
    const int64_t length = by_rows ? cols : rows;
    const int64_t stride = by_rows ? from->col_stride : 1;
    int16_t largest = 0;
    for (int64_t i = 0; i < (by_rows ? rows : cols); i++) {
        const char *line = by_rows ? ptl_cpu_element(from, i, 0) : ptl_cpu_element(from, 0, i);
        if (stride == 1)
            largest = ptl_cpu_largest_in_line(line, length, 1, largest);
        else
            largest = ptl_cpu_largest_in_line(line, length, stride, largest);
    }
    return (unsigned)(PTL_CPU_BF16_MAGNITUDE - largest);
}

#endif
