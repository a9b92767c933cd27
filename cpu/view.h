/* A strided matrix in host memory, and portable access to its elements. */
#ifndef PTL_CPU_VIEW_H
#define PTL_CPU_VIEW_H

#include "src/core/problem.h"

#include <string.h>

/* For a function that is written once, and compiled for each constant that its callers pass. */
#define PTL_SPECIALISED static inline __attribute__((always_inline))

/* Precedes a short loop whose count is such a constant, so that its arrays can live in registers.
 * Given GCC's form, Clang unrolls before it knows the count, and leaves them in memory. */
#ifdef __clang__
#define PTL_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define PTL_UNROLLED _Pragma("GCC unroll 32")
#endif

/* With a sanitizer's checks in every copy, one unit would take minutes to compile. Without an
 * optimiser, the copies gain nothing. */
#if defined(PTL_IS_SANITIZED) || !defined(__OPTIMIZE__)
#undef PTL_SPECIALISED
#undef PTL_UNROLLED
#define PTL_SPECIALISED static inline
#define PTL_UNROLLED
#endif

/* Calls a PTL_SPECIALISED function with a float type as a constant. The front end lets no other
 * type reach arithmetic. */
#define FOR_FLOAT_TYPE(dtype, function, ...)     \
    do {                                         \
        if ((dtype) == PORTILE_F32)              \
            function(PORTILE_F32, __VA_ARGS__);  \
        else if ((dtype) == PORTILE_F16)         \
            function(PORTILE_F16, __VA_ARGS__);  \
        else                                     \
            function(PORTILE_BF16, __VA_ARGS__); \
    } while (0)

typedef struct ptl_cpu_view {
    char *data; /* element (0, 0) */
    portile_dtype dtype;
    int64_t row_stride, col_stride; /* in elements */
} ptl_cpu_view;

static inline char *ptl_cpu_element(const ptl_cpu_view *view, int64_t row, int64_t col)
{
    const int64_t offset = row * view->row_stride + col * view->col_stride;
    return view->data + offset * ptl_dtype_size(view->dtype);
}

/* The part of `view` that starts at (row, col). */
static inline ptl_cpu_view ptl_cpu_view_from(const ptl_cpu_view *view, int64_t row, int64_t col)
{
    return (ptl_cpu_view){ptl_cpu_element(view, row, col), view->dtype, view->row_stride,
                          view->col_stride};
}

static inline ptl_cpu_view ptl_cpu_view_of_floats(float *data, int64_t row_stride)
{
    return (ptl_cpu_view){(char *)data, PORTILE_F32, row_stride, 1};
}

/* The part that starts at (row, col) of the matrix, or the stored block, that lies at `offset`. */
static inline ptl_cpu_view ptl_cpu_view_of_matrix(const ptl_matrix *matrix, int64_t offset,
                                                  int64_t row, int64_t col)
{
    offset += row * matrix->row_stride + col * matrix->col_stride;
    return (ptl_cpu_view){(char *)matrix->memory->handle + offset * ptl_dtype_size(matrix->dtype),
                          matrix->dtype, matrix->row_stride, matrix->col_stride};
}

/* Consecutive rows, columns or terms, numbered as in the whole problem. */
typedef struct ptl_cpu_range {
    int64_t first;
    int count;
} ptl_cpu_range;

/* At most `limit` indices, from `first` and short of `end`. */
static inline ptl_cpu_range ptl_cpu_range_within(int64_t first, int64_t end, int limit)
{
    return (ptl_cpu_range){first, (int)ptl_min(end - first, limit)};
}

static inline int64_t ptl_cpu_range_end(ptl_cpu_range range)
{
    return range.first + range.count;
}

/* Copies an even number of bytes below 32, without a call that would spill vector registers. */
static inline void ptl_cpu_copy_few(void *to, const void *from, int bytes)
{
    int done = 0;
    PTL_UNROLLED
    for (int shift = 4; shift > 0; shift--) {
        if (bytes & (1 << shift)) {
            memcpy((char *)to + done, (const char *)from + done, (size_t)1 << shift);
            done += 1 << shift;
        }
    }
}

static inline uint32_t ptl_cpu_bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float ptl_cpu_float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float ptl_cpu_widen_f16(uint32_t half)
{
    const uint32_t sign = (half & 0x8000) << 16;
    const uint32_t magnitude = half & 0x7fff;
    if (magnitude < 0x0400)
        return ptl_cpu_float_of(sign | ptl_cpu_bits_of((float)magnitude * 0x1p-24F));
    const uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return ptl_cpu_float_of(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

/* Drops the low `count` bits, rounding to nearest with ties to even. */
static inline uint32_t ptl_cpu_round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

/* For the bits of any f32 but a NaN. */
static inline uint32_t ptl_cpu_narrow_f16(uint32_t bits)
{
    const uint32_t sign = (bits >> 16) & 0x8000;
    const uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude >= ptl_cpu_bits_of(0x1p16F))
        return sign | 0x7c00;
    if (magnitude >= ptl_cpu_bits_of(0x1p-14F))
        return sign | ptl_cpu_round_off(magnitude - ((127U - 15) << 23), 13);
    /* Floats just above 0.5 are spaced like f16's subnormals, so this addition rounds for us. */
    return sign | (ptl_cpu_bits_of(ptl_cpu_float_of(magnitude) + 0.5F) - ptl_cpu_bits_of(0.5F));
}

static inline float ptl_cpu_load(const char *from, portile_dtype dtype)
{
    if (dtype == PORTILE_F32) {
        float value;
        memcpy(&value, from, sizeof value);
        return value;
    }
    uint16_t half;
    memcpy(&half, from, sizeof half);
    return dtype == PORTILE_F16 ? ptl_cpu_widen_f16(half) : ptl_cpu_float_of((uint32_t)half << 16);
}

enum { PTL_CPU_QUIET_NAN = 0x7fc00000 };

/* Rounds to `dtype`. Every NaN becomes the positive quiet one. */
static inline void ptl_cpu_store(char *to, portile_dtype dtype, float value)
{
    uint32_t bits = ptl_cpu_bits_of(value);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    if (is_nan)
        bits = PTL_CPU_QUIET_NAN;
    if (dtype == PORTILE_F32) {
        memcpy(to, &bits, sizeof bits);
        return;
    }
    uint16_t half;
    if (dtype == PORTILE_F16)
        half = is_nan ? 0x7e00 : (uint16_t)ptl_cpu_narrow_f16(bits);
    else
        half = (uint16_t)ptl_cpu_round_off(bits, 16);
    memcpy(to, &half, sizeof half);
}

#endif
