/* The results of rms_norm and layer_norm. */
#ifndef PTL_CPU_UNITS_VECTOR_NORM_H
#define PTL_CPU_UNITS_VECTOR_NORM_H

#include "cpu/units/vector/lines.h"

/* Memory is kept busy through both passes. The sums prefetch the first of these parts of the next
 * row, and the results prefetch the rest. */
enum { PREFETCH_PARTS = 4 };

/* One row. */
typedef struct norm_row {
    ptl_cpu_lines x, weight, bias, out;
    ptl_cpu_norm_terms terms;
    uintptr_t next; /* what to prefetch */
    bool is_plain;  /* the scale is 1 and the centre 0 */
    bool has_weight, has_bias;
} norm_row;

PTL_SPECIALISED void prefetch_for(norm_row *row, int count)
{
    prefetch_address(row->next);
    row->next += count * ptl_dtype_size(row->x.dtype) / PREFETCH_PARTS * (PREFETCH_PARTS - 1);
}

PTL_SPECIALISED vector normalised(const norm_row *row, vector x, vector weight, vector bias)
{
    if (!row->is_plain)
        x = multiply_add(x, splat(row->terms.scale), splat(-row->terms.centre));
    x = multiply_add(x, splat(row->terms.factor), splat(row->terms.shift));
    if (row->has_weight && row->has_bias)
        return multiply_add(x, weight, bias);
    if (row->has_weight)
        x *= weight;
    if (row->has_bias)
        x += bias;
    return x;
}

PTL_SPECIALISED void normalise_lanes(norm_row *row, int col, int count)
{
    prefetch_for(row, LANES);
    const vector weight = row->has_weight ? load_lanes(row->weight, col, count) : splat(1);
    const vector bias = row->has_bias ? load_lanes(row->bias, col, count) : splat(0);
    put_lanes(row->out, col, count, normalised(row, load_lanes(row->x, col, count), weight, bias));
}

PTL_SPECIALISED void normalise_even_and_odd(const norm_row *row, int64_t col, vector values[2])
{
    vector weights[2] = {0};
    vector biases[2] = {0};
    load_even_and_odd(bf16_at(row->x, col), values);
    if (row->has_weight)
        load_even_and_odd(bf16_at(row->weight, col), weights);
    if (row->has_bias)
        load_even_and_odd(bf16_at(row->bias, col), biases);
    values[0] = normalised(row, values[0], weights[0], biases[0]);
    values[1] = normalised(row, values[1], weights[1], biases[1]);
}

/* Stores the cache line of `values` at `col`, and replaces them with the next unless it is last. */
PTL_SPECIALISED void finish_line(norm_row *row, int64_t col, vector values[VECTORS_PER_LINE][2],
                                 bool is_last)
{
    prefetch_for(row, BF16_PER_LINE);
    vector results[VECTORS_PER_LINE];
    PTL_UNROLLED
    for (int64_t i = 0; i < VECTORS_PER_LINE; i++) {
        results[i] = rounded_even_and_odd(values[i], true);
        if (!is_last)
            normalise_even_and_odd(row, col + BF16_PER_LINE + i * 2 * LANES, values[i]);
    }
    put_vectors(bf16_at(row->out, col), results, VECTORS_PER_LINE, row->out.streams);
}

/* Returns how many columns it took. A line is rounded while the next is computed, as the two in
 * turn make too long a chain for the processor to overlap. */
PTL_SPECIALISED int normalise_bf16_lines(norm_row *row, int cols)
{
    const int end = cols & -BF16_PER_LINE;
    if (end == 0)
        return 0;
    vector values[VECTORS_PER_LINE][2];
    PTL_UNROLLED
    for (int64_t i = 0; i < VECTORS_PER_LINE; i++)
        normalise_even_and_odd(row, i * 2 * LANES, values[i]);
    for (int64_t col = 0; col < end - BF16_PER_LINE; col += BF16_PER_LINE)
        finish_line(row, col, values, false);
    finish_line(row, end - BF16_PER_LINE, values, true);
    return end;
}

/* The usual rows get loops of their own, as arithmetic limits bf16 sooner than memory does. */
PTL_SPECIALISED int normalise_usual_bf16(norm_row *row, int cols, bool has_bias)
{
    row->is_plain = row->has_weight = true;
    row->has_bias = has_bias;
    return normalise_bf16_lines(row, cols);
}

/* By value, so that the stores can't alias it. */
PTL_SPECIALISED void normalise_rows(ptl_cpu_normalising norm, bool is_all_bf16)
{
    const int64_t prefetched = (int64_t)norm.cols * ptl_dtype_size(norm.x.dtype) / PREFETCH_PARTS;
    for (int i = 0; i < norm.rows; i++) {
        norm_row row = {lines_from(norm.x, i),
                        lines_from(norm.weight, i),
                        lines_from(norm.bias, i),
                        lines_from(norm.out, i),
                        norm.terms[i],
                        .is_plain = norm.terms[i].scale == 1 && norm.terms[i].centre == 0,
                        .has_weight = norm.weight.data,
                        .has_bias = norm.bias.data};
        row.next = (uintptr_t)row.x.data + norm.bytes_ahead + prefetched;
        int col = 0;
        if (is_all_bf16 && row.is_plain && row.has_weight)
            col = row.has_bias ? normalise_usual_bf16(&row, norm.cols, true)
                               : normalise_usual_bf16(&row, norm.cols, false);
        else if (is_all_bf16)
            col = normalise_bf16_lines(&row, norm.cols);
        FOR_EACH_VECTOR(col, norm.cols, normalise_lanes, &row);
    }
}

PTL_SPECIALISED void normalise_as(portile_dtype dtype, ptl_cpu_normalising norm)
{
    norm.x.dtype = norm.weight.dtype = norm.bias.dtype = norm.out.dtype = dtype;
    normalise_rows(norm, dtype == PORTILE_BF16);
}

static inline bool is_absent_or(portile_dtype dtype, ptl_cpu_lines lines)
{
    return !lines.data || lines.dtype == dtype;
}

/* Tensors of one type get a loop that doesn't ask for it at each vector. */
static void normalise(const ptl_cpu_normalising *norm)
{
    const portile_dtype dtype = norm->x.dtype;
    if (norm->out.dtype == dtype && is_absent_or(dtype, norm->weight) &&
        is_absent_or(dtype, norm->bias))
        FOR_FLOAT_TYPE(dtype, normalise_as, *norm);
    else
        normalise_rows(*norm, false);
}

#endif
