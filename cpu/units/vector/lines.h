/* Loads and stores along the first row of a ptl_cpu_lines. */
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

PTL_SPECIALISED vector load_lanes(ptl_cpu_lines from, int col, int count)
{
    const char *line = from.data;
    if (from.dtype == PORTILE_F32)
        return load_part(PORTILE_F32, line + col * sizeof(float), count);
    line += col * sizeof(uint16_t);
    return from.dtype == PORTILE_F16 ? load_part(PORTILE_F16, line, count)
                                     : load_part(PORTILE_BF16, line, count);
}

PTL_SPECIALISED void put_lanes_as(portile_dtype dtype, ptl_cpu_lines to, int col, int count,
                                  vector values)
{
    char *first = to.data + (int64_t)col * ptl_dtype_size(dtype);
    /* Rounding to bf16 could carry a NaN's payload into its sign. */
    if (dtype == PORTILE_BF16)
        values = with_quiet_nans(values);
    if (count == LANES)
        put(dtype, first, values, to.streams);
    else
        put_part(dtype, first, values, count);
}

PTL_SPECIALISED void put_lanes(ptl_cpu_lines to, int col, int count, vector values)
{
    FOR_FLOAT_TYPE(to.dtype, put_lanes_as, to, col, count, values);
}

/* Two vectors of bf16 are quickest as their even and their odd values, which takes no shuffle. */
enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

enum { BF16_PER_LINE = PTL_CPU_LINE_BYTES / 2, VECTORS_PER_LINE = BF16_PER_LINE / (2 * LANES) };

static inline void load_even_and_odd(const char *from, vector values[2])
{
    lane_bits pairs;
    memcpy(&pairs, from, sizeof pairs);
    values[LOW_HALF] = (vector)(pairs << 16);
    values[!LOW_HALF] = (vector)(pairs & 0xffff0000);
}

#ifndef HAS_BF16_PAIRS
static inline lane_bits with_rounded_top(vector values)
{
    const lane_bits bits = (lane_bits)values;
    return bits + (bits >> 16 & 1) + 0x7fff;
}

/* Rounds into the halves of each lane. A NaN's payload must fit bf16. */
static inline vector bf16_pairs(vector low, vector high)
{
    return (vector)(with_rounded_top(low) >> 16 | (with_rounded_top(high) & 0xffff0000));
}
#endif

/* These processors make a NaN with no payload, or pass on an operand's. */
#if defined(__x86_64__) || defined(__aarch64__)
enum { KEEPS_NANS_SHORT = true };
#else
enum { KEEPS_NANS_SHORT = false };
#endif

/* Values that were computed from bf16 alone have no NaN that rounding could spoil. */
PTL_SPECIALISED vector rounded_even_and_odd(const vector values[2], bool is_from_bf16)
{
    const vector low = values[LOW_HALF];
    const vector high = values[!LOW_HALF];
    if (is_from_bf16 && KEEPS_NANS_SHORT)
        return bf16_pairs(low, high);
    return bf16_pairs(with_quiet_nans(low), with_quiet_nans(high));
}

/* Streaming stores are quickest if they fill one cache line before they start another. */
PTL_SPECIALISED void put_vectors(char *to, const vector *raw, int count, bool streams)
{
    if (streams) {
        PTL_UNROLLED
        for (int i = 0; i < count; i++)
            put(PORTILE_F32, to + i * sizeof(vector), raw[i], true);
    } else {
        PTL_UNROLLED
        for (int i = 0; i < count; i++)
            put(PORTILE_F32, to + i * sizeof(vector), raw[i], false);
    }
}

/* The address may lie beyond its tensor, which a prefetch allows and a pointer doesn't. */
static inline void prefetch_address(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, PTL_CPU_INTO_L2); /* NOLINT(*-int-to-ptr) */
}

/* The stride of an absent tensor is 0. */
PTL_SPECIALISED ptl_cpu_lines lines_from(ptl_cpu_lines lines, int row)
{
    lines.data = (char *)((uintptr_t)lines.data + row * lines.stride); /* NOLINT(*-int-to-ptr) */
    return lines;
}

static inline char *bf16_at(ptl_cpu_lines lines, int64_t col)
{
    return lines.data + col * sizeof(uint16_t);
}

#endif
