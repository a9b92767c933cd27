/* Attention's two products for a few rows, with vectors along the rows of k and v. Memory sets the
 * pace, so scoring prefetches the tile's values, and adding those prefetches the next keys. */
#ifndef PTL_CPU_UNITS_VECTOR_ATTENTION_FLAT_H
#define PTL_CPU_UNITS_VECTOR_ATTENTION_FLAT_H

#include "cpu/units/unit.h"

enum {
    FLAT_ROWS = 4,
    FLAT_SUMS = MR * NR_VECTORS >= 16 ? 16 : 8, /* the accumulators that the registers hold */
};

PTL_SPECIALISED void add_dot_terms(portile_dtype dtype, int rows, int keys, const float *queries,
                                   int64_t stride, const char *const *k, int col, int count,
                                   vector *sums)
{
    PTL_UNROLLED
    for (int key = 0; key < keys; key++) {
        const vector terms = load_part(dtype, k[key] + (int64_t)col * ptl_dtype_size(dtype), count);
        PTL_UNROLLED
        for (int r = 0; r < rows; r++)
            sums[key * rows + r] =
                multiply_add(terms, load_floats(queries + r * stride + col), sums[key * rows + r]);
    }
}

/* `rows` is the pitch, or FLAT_ROWS if that is less. */
PTL_SPECIALISED void score_rows(portile_dtype dtype, int rows, const ptl_cpu_attention_step *step)
{
    const int keys = rows == FLAT_ROWS ? FLAT_SUMS / FLAT_ROWS : PTL_CPU_KEYS_AT_ONCE;
    const int64_t stride = ptl_cpu_padded_width(step->width);
    const int whole = step->width & -LANES;
    for (int first = 0; first < step->count; first += keys) {
        const char *k[PTL_CPU_KEYS_AT_ONCE];
        PTL_UNROLLED
        for (int key = 0; key < keys; key++) {
            const int64_t index = ptl_min(first + key, step->count - 1);
            k[key] = step->tile->k[index];
            ptl_cpu_prefetch_row(step->tile->v[index], step->cols * ptl_dtype_size(dtype));
        }
        for (int row = 0; row < step->rows; row += rows) {
            const float *queries = step->queries + row * stride;
            vector sums[FLAT_SUMS];
            PTL_UNROLLED
            for (int i = 0; i < keys * rows; i++)
                sums[i] = splat(0);
            for (int col = 0; col < whole; col += LANES)
                add_dot_terms(dtype, rows, keys, queries, stride, k, col, LANES, sums);
            if (whole < step->width)
                add_dot_terms(dtype, rows, keys, queries, stride, k, whole, step->width - whole,
                              sums);
            PTL_UNROLLED
            for (int i = 0; i < keys * rows; i += 4)
                put_four_sums(step->scores + (first + i / rows) * step->pitch + row, sums + i);
        }
    }
}

PTL_SPECIALISED void score_flat_as(portile_dtype dtype, const ptl_cpu_attention_step *step)
{
    if (step->pitch == 1)
        score_rows(dtype, 1, step);
    else if (step->pitch == 2)
        score_rows(dtype, 2, step);
    else
        score_rows(dtype, FLAT_ROWS, step);
}

static void score_flat(const ptl_cpu_attention_step *step)
{
    FOR_FLOAT_TYPE(step->dtype, score_flat_as, step);
}

/* Spreads the prefetching of the next tile's keys over a step. */
typedef struct key_prefetcher {
    int done, burst;
} key_prefetcher;

enum { KEYS_PER_BURST = 16 };

/* Each vector has `count` columns. */
PTL_SPECIALISED void add_value_patch(portile_dtype dtype, int rows, int vectors, int count, int row,
                                     int col, const ptl_cpu_attention_step *step,
                                     key_prefetcher *ahead)
{
    const int64_t size = ptl_dtype_size(dtype);
    vector sums[FLAT_SUMS];
    PTL_UNROLLED
    for (int i = 0; i < rows * vectors; i++)
        sums[i] = splat(0);
    const float *weights = step->scores + row;
    for (int first = 0; first < step->count; first += KEYS_PER_BURST) {
        const int fetched = (int)ptl_min(ahead->done + ahead->burst, step->next->count);
        for (; ahead->done < fetched; ahead->done++)
            ptl_cpu_prefetch_row(step->next->k[ahead->done], step->width * (int)size);
        const int end = (int)ptl_min(first + KEYS_PER_BURST, step->count);
        for (int key = first; key < end; key++, weights += step->pitch) {
            const char *v = step->tile->v[key] + col * size;
            PTL_UNROLLED
            for (int i = 0; i < vectors; i++) {
                const vector values = load_part(dtype, v + size * i * LANES, count);
                PTL_UNROLLED
                for (int r = 0; r < rows; r++)
                    sums[r * vectors + i] =
                        multiply_add(splat(weights[r]), values, sums[r * vectors + i]);
            }
        }
    }
    const int64_t stride = ptl_cpu_padded_width(step->cols);
    PTL_UNROLLED
    for (int i = 0; i < rows * vectors; i++) {
        const int r = row + i / vectors;
        float *to = step->acc + r * stride + col + i % vectors * LANES;
        put_floats(to, multiply_add(splat(step->factors[r]), load_floats(to), sums[i]));
    }
}

PTL_SPECIALISED void add_value_rows(portile_dtype dtype, int rows,
                                    const ptl_cpu_attention_step *step)
{
    const int vectors = FLAT_SUMS / rows < 4 ? FLAT_SUMS / rows : 4;
    const int64_t patches = ptl_ceil_div(step->rows, rows) *
                            ptl_max(1, ptl_ceil_div(step->cols, (int64_t)vectors * LANES));
    key_prefetcher ahead = {0, (int)ptl_ceil_div(KEYS_PER_BURST, patches)};
    for (int row = 0; row < step->rows; row += rows) {
        int col = 0;
        for (; col + vectors * LANES <= step->cols; col += vectors * LANES)
            add_value_patch(dtype, rows, vectors, LANES, row, col, step, &ahead);
        for (; col < step->cols; col += LANES)
            add_value_patch(dtype, rows, 1, (int)ptl_min(LANES, step->cols - col), row, col, step,
                            &ahead);
    }
}

PTL_SPECIALISED void add_values_flat_as(portile_dtype dtype, const ptl_cpu_attention_step *step)
{
    if (step->pitch == 1)
        add_value_rows(dtype, 1, step);
    else if (step->pitch == 2)
        add_value_rows(dtype, 2, step);
    else
        add_value_rows(dtype, FLAT_ROWS, step);
}

static void add_values_flat(const ptl_cpu_attention_step *step)
{
    FOR_FLOAT_TYPE(step->dtype, add_values_flat_as, step);
}

#endif
