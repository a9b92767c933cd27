/* Attention's two products for a panel of NR rows. Both broadcast the elements of k or v, so
 * neither needs them transposed. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_TALL_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_TALL_H

#include "cpu/units/unit.h"

PTL_SPECIALISED void widen_rows(portile_dtype dtype, const char *const *rows, int count, int cols,
                                float *to)
{
    enum { KEYS_AHEAD = 8 };
    const int64_t size = ptl_dtype_size(dtype);
    const int whole = cols & -LANES;
    for (int key = 0; key < count; key++, to += ptl_cpu_padded_width(cols)) {
        const char *row = rows[key];
        const char *ahead = rows[ptl_min(key + KEYS_AHEAD, count - 1)];
        for (int at = 0; at < cols * size; at += PTL_CPU_LINE_BYTES)
            __builtin_prefetch(ahead + at);
#pragma GCC unroll 4
        for (int c = 0; c < whole; c += LANES)
            put_floats(to + c, load(dtype, row + c * size));
        if (whole < cols)
            put_floats(to + whole, load_part(dtype, row + whole * size, cols - whole));
    }
}

static void pack_key_tile(const ptl_cpu_attention_step *step)
{
    const ptl_cpu_key_tile *tile = step->tile;
    FOR_FLOAT_TYPE(step->dtype, widen_rows, tile->k, tile->count, step->width, step->keys);
    FOR_FLOAT_TYPE(step->dtype, widen_rows, tile->v, tile->count, step->cols, step->values);
}

/* Line i of `to` = factors*(line i of `to`) + the sum over t of a(i, t)*(line t of b). */
typedef struct line_product {
    const float *a;
    int64_t line_stride, term_stride;
    const float *b;
    int terms;
    const float *factors; /* NULL overwrites */
    float *to;
} line_product;

/* Makes the first `vectors` of each line. */
PTL_SPECIALISED void multiply_strip(line_product p, int first, int lines, int vectors)
{
    vector sums[MR * NR_VECTORS];
    PTL_UNROLLED
    for (int i = 0; i < lines * vectors; i++)
        sums[i] = splat(0);
    const float *a = p.a + first * p.line_stride;
#pragma GCC unroll 2
    for (int t = 0; t < p.terms; t++, a += p.term_stride, p.b += NR) {
        vector b[NR_VECTORS];
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++)
            b[v] = load_floats(p.b + v * LANES);
        PTL_UNROLLED
        for (int i = 0; i < lines; i++) {
            const vector element = splat(a[i * p.line_stride]);
            PTL_UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[i * vectors + v] = multiply_add(element, b[v], sums[i * vectors + v]);
        }
    }
    PTL_UNROLLED
    for (int i = 0; i < lines * vectors; i++) {
        const int lane = i % vectors * LANES;
        float *to = p.to + (first + i / vectors) * NR + lane;
        put_floats(to, p.factors
                           ? multiply_add(load_floats(p.factors + lane), load_floats(to), sums[i])
                           : sums[i]);
    }
}

/* Fewer than four lines can't keep the unit busy, so the last strip of MR gives way to strips of
 * four if that leaves fewer over. */
static inline bool takes_whole_strip(int lines_left)
{
    return lines_left >= 2 * MR || (lines_left >= MR && (lines_left - MR) % 4 <= lines_left % 4);
}

PTL_SPECIALISED void multiply_lines(line_product p, int lines, int rows)
{
    int done = 0;
    if (rows <= NR / 2) {
        for (; lines - done >= 8; done += 8)
            multiply_strip(p, done, 8, NR_VECTORS / 2);
    }
    for (; takes_whole_strip(lines - done); done += MR)
        multiply_strip(p, done, MR, NR_VECTORS);
    for (; lines - done >= 4; done += 4)
        multiply_strip(p, done, 4, NR_VECTORS);
    for (; done < lines; done++)
        multiply_strip(p, done, 1, NR_VECTORS);
}

static void score_tall(const ptl_cpu_attention_step *step)
{
    const int64_t stride = ptl_cpu_padded_width(step->width);
    multiply_lines((line_product){step->keys + step->first * stride, stride, 1, step->queries,
                                  step->width, NULL, step->scores},
                   step->count, step->rows);
}

static void add_values_tall(const ptl_cpu_attention_step *step)
{
    const int64_t stride = ptl_cpu_padded_width(step->cols);
    multiply_lines((line_product){step->values + step->first * stride, 1, stride, step->scores,
                                  step->count, step->factors, step->acc},
                   step->cols, step->rows);
}

#endif
