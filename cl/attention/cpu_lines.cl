/* What attention's loops for CPUs share. A "line" is a float16, with a lane for each of a panel's
 * rows. */
#pragma once

/* Weights below 2^-100 are 0, so their products with ordinary values are never subnormal. */
#define LEAST_POWER 100

#include "cl/attention/sources.cl"
#include "cl/tile/cpu_exponential.cl"

#define PANEL 16
#define PANELS (TILE_ROWS / PANEL)
#define STRIP 6 /* the lines of sums that the registers hold */

#define FLOATS(lines) ((__local float *)(lines))

INLINE float16 load_line(const __global element *from)
{
    if (DTYPE == PTL_CL_F16)
        return vload_half16(0, (const __global half *)from);
    return as_float16(convert_uint16(vload16(0, from)) << (DTYPE == PTL_CL_BF16 ? 16 : 0));
}

/* Fills each row's last line with zeros. */
INLINE void widen_rows(const row_source *from, int rows, int pitch, __local float16 *to)
{
    for (int row = 0; row < rows; row++, to += pitch / 16) {
        const __global element *first = address_in_row(from, row, 0);
        const int cols = has_row(from, row) ? from->cols : 0;
        int col = 0;
        for (; from->col_stride == 1 && col + 16 <= cols; col += 16)
            to[col / 16] = load_line(first + col);
        for (; col < from->cols; col++)
            FLOATS(to)[col] = col < cols ? to_float(first[col * from->col_stride]) : 0;
        for (; col % 16 != 0; col++)
            FLOATS(to)[col] = 0;
    }
}

/* Line i of `to` = shrink*(line i of `to`) + the sum over t of a(i, t)*(line t of b). */
typedef struct product {
    const __local float *a;
    int line_stride, term_stride;
    const __local float16 *b;
    int terms;
    bool adds; /* otherwise it overwrites */
    float16 shrink;
    __local float16 *to;
} product;

/* A hidden key has the weight -0. With `skips`, it adds nothing even if its value isn't finite.
 * The loops have constant bounds, as PoCL unrolls them before it knows `lines`. */
INLINE void multiply_strip(const product *m, long first, int lines, bool skips)
{
    float16 sums[STRIP];
    UNROLL
    for (int i = 0; i < STRIP; i++)
        sums[i] = 0;
    const __local float *a = m->a + first * m->line_stride;
    _Pragma("unroll 2")
    for (long t = 0; t < m->terms; t++, a += m->term_stride) {
        const float16 b = m->b[t];
        const int16 kept = skips ? as_int16(b) != INT_MIN : (int16)-1;
        UNROLL
        for (int i = 0; i < STRIP; i++) {
            if (i < lines)
                sums[i] += as_float16(as_int(a[i * m->line_stride]) & kept) * b;
        }
    }
    UNROLL
    for (int i = 0; i < STRIP; i++) {
        if (i < lines)
            m->to[first + i] = m->adds ? m->to[first + i] * m->shrink + sums[i] : sums[i];
    }
}

/* It may make up to three lines too many, within the next multiple of four. */
INLINE void multiply(const product *m, int lines, bool skips)
{
    int done = 0;
    for (; !skips && done < lines / (2 * STRIP) * (2 * STRIP); done += STRIP)
        multiply_strip(m, done, STRIP, false);
    for (; done < lines; done += 4)
        multiply_strip(m, done, 4, skips);
}

/* By way of exp(x) - 1, which keeps its digits near 0. */
INLINE float16 hyperbolic_tangent(float16 x)
{
    const uint16 sign = as_uint16(x) & 0x80000000;
    float16 power;
    const float16 rest = split_exponential(as_float16(as_uint16(x + x) | 0x80000000), &power);
    const float16 less_one = power * rest + (power - 1);
    return as_float16(as_uint16(less_one / (-2 - less_one)) ^ sign);
}

INLINE float bias_at(const __global void *mask, long offset)
{
    if (MASK_DTYPE == PTL_CL_BOOL)
        return as_float((((const __global uchar *)mask)[offset] == 0) * as_int(-INFINITY));
    if (MASK_DTYPE == PTL_CL_F16)
        return vload_half(offset, (const __global half *)mask);
    return as_float(load_one(MASK_DTYPE, mask, offset) << (MASK_DTYPE == PTL_CL_BF16 ? 16 : 0));
}

/* From the tokens `top` to `bottom`, as far as is known without reading the mask. */
INLINE bool hides_any(const task *t, key_step step, int top, int bottom)
{
    return MASK_DTYPE || t->lowest + bottom > step.first ||
           t->highest + top < step.first + step.count - 1;
}

/* The step's keys up to the last that the token `bottom` sees; none if `top` is past them all. */
INLINE key_step part_seen(const task *t, key_step whole, int top, int bottom)
{
    const int last = whole.first + whole.count - 1;
    const int end = clamp(t->highest + bottom, whole.first - 1, last) + 1;
    return (key_step){whole.first, t->lowest + top > last ? 0 : end - whole.first};
}
