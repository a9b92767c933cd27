/* Loads and stores along a ptl_cpu_lines. */
#ifndef PTL_CPU_UNITS_VECTOR_LINES_H
#define PTL_CPU_UNITS_VECTOR_LINES_H

#include "cpu/units/vector/rows.h"

/* Calls a PTL_SPECIALISED function for each vector of a row from column `first` on, with its first
 * column and its count of lanes as the last arguments. */
#define FOR_EACH_VECTOR(first, cols, function, ...)     \
    do {                                                \
        int col_ = (first);                             \
        for (; col_ + LANES <= (cols); col_ += LANES)   \
            function(__VA_ARGS__, col_, LANES);         \
        if (col_ < (cols))                              \
            function(__VA_ARGS__, col_, (cols) - col_); \
    } while (0)

PTL_SPECIALISED vector load_lanes(ptl_cpu_lines from, int row, int col, int count)
{
    const char *line = from.data + row * from.stride;
    if (from.dtype == PORTILE_F32)
        return load_part(PORTILE_F32, line + col * sizeof(float), count);
    line += col * sizeof(uint16_t);
    return from.dtype == PORTILE_F16 ? load_part(PORTILE_F16, line, count)
                                     : load_part(PORTILE_BF16, line, count);
}

PTL_SPECIALISED void put_lanes_as(portile_dtype dtype, ptl_cpu_lines to, int row, int col,
                                  int count, vector values)
{
    char *first = to.data + row * to.stride + (int64_t)col * ptl_dtype_size(dtype);
    /* Rounding to bf16 could carry a NaN's payload into its sign. */
    if (dtype == PORTILE_BF16)
        values = with_quiet_nans(values);
    if (count == LANES)
        put(dtype, first, values, to.streams);
    else
        put_part(dtype, first, values, count);
}

PTL_SPECIALISED void put_lanes(ptl_cpu_lines to, int row, int col, int count, vector values)
{
    FOR_FLOAT_TYPE(to.dtype, put_lanes_as, to, row, col, count, values);
}

/* Two vectors of bf16 are quickest as their even and their odd values, which takes no shuffle. */
enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

static inline void load_even_and_odd(const char *from, vector values[2])
{
    lane_bits pairs;
    memcpy(&pairs, from, sizeof pairs);
    values[LOW_HALF] = (vector)(pairs << 16);
    values[!LOW_HALF] = (vector)(pairs & 0xffff0000);
}

static inline lane_bits with_rounded_top(vector values)
{
    const lane_bits bits = (lane_bits)with_quiet_nans(values);
    return bits + (bits >> 16 & 1) + 0x7fff;
}

static inline void put_even_and_odd(char *to, const vector values[2], bool streams)
{
    const lane_bits pairs = with_rounded_top(values[LOW_HALF]) >> 16 |
                            (with_rounded_top(values[!LOW_HALF]) & 0xffff0000);
    put(PORTILE_F32, to, (vector)pairs, streams);
}

static inline char *bf16_at(ptl_cpu_lines lines, int row, int col)
{
    return lines.data + row * lines.stride + col * sizeof(uint16_t);
}

#endif
