/* The micro-kernel, and the GEMMs with one row. */
#ifndef PTL_CPU_UNITS_VECTOR_MULTIPLY_H
#define PTL_CPU_UNITS_VECTOR_MULTIPLY_H

#include "cpu/units/vector/elements.h"

/* Adds one term to each sum. */
PTL_SPECIALISED void add_term(int rows, int vectors, const float *a, int64_t a_stride,
                              const float *b, vector acc[MR][NR_VECTORS])
{
    /* Three rows share an address, as x86 can add a stride to it once or twice for free. Left to
     * itself, the compiler keeps one for each row and runs out of registers. */
    enum { ROWS_PER_ADDRESS = 3 };
    PTL_UNROLLED
    for (int r = 0; r < rows; r++) {
        if (r > 0 && r % ROWS_PER_ADDRESS == 0)
            a += ROWS_PER_ADDRESS * a_stride;
        const vector factor = splat(a[r % ROWS_PER_ADDRESS * a_stride]);
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++)
            acc[r][v] = multiply_add(factor, load_floats(b + v * LANES), acc[r][v]);
    }
}

PTL_SPECIALISED void multiply_panel(bool is_sparse_a, int rows, int vectors,
                                    const ptl_cpu_strip *strip, const ptl_cpu_panel *panel)
{
    float *to = strip->acc + panel->col;
    const int64_t to_stride = strip->acc_stride;
    vector acc[MR][NR_VECTORS];
    PTL_UNROLLED
    for (int r = 0; r < rows; r++) {
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++) {
            acc[r][v] = splat(0);
            if (v * LANES % PTL_CPU_LINE_FLOATS == 0)
                __builtin_prefetch(to + r * to_stride + v * LANES);
        }
    }

    const float *b = panel->values;
    for (int run = 0; run < panel->runs; run++) {
        const float *a = strip->values + panel->run_starts[run];
        if (is_sparse_a) {
            b = panel->values + (int64_t)strip->starts_in_b[run] * NR;
            ptl_cpu_fetch_some(strip->fetches);
        }
#pragma GCC unroll 4
        for (int k = 0; k < strip->run_depth; k++, b += NR)
            add_term(rows, vectors, a + k, strip->stride, b, acc);
    }

    /* A wider vector than the smallest block would overwrite that block's neighbour. */
    const bool is_partial =
        LANES / PTL_CPU_SMALLEST_BLOCK > 1 && vectors == 1 && panel->cols < LANES;
    const int count = is_partial ? panel->cols : LANES;
    const bool accumulate = strip->accumulate;
    PTL_UNROLLED
    for (int r = 0; r < rows; r++, to += to_stride) {
        PTL_UNROLLED
        for (int v = 0; v < vectors; v++) {
            if (accumulate)
                acc[r][v] += load_part(PORTILE_F32, to + v * LANES, count);
            put_part(PORTILE_F32, to + v * LANES, acc[r][v], count);
        }
    }
}

PTL_SPECIALISED void multiply_if_rows(bool is_sparse_a, int rows, const ptl_cpu_strip *strip,
                                      const ptl_cpu_panel *panels, int count)
{
    if (rows > MR || rows != strip->rows)
        return;
    for (int i = 0; i < count; i++) {
        if (!is_sparse_a) {
            ptl_cpu_prefetch(&strip->next_a, i, count);
            ptl_cpu_prefetch(&strip->c, i, count);
        }
        if (panels[i].cols > NR / 2)
            multiply_panel(is_sparse_a, rows, NR_VECTORS, strip, &panels[i]);
        else
            multiply_panel(is_sparse_a, rows, NR_VECTORS / 2, strip, &panels[i]);
    }
}

PTL_SPECIALISED void multiply_any_height(bool is_sparse_a, const ptl_cpu_strip *strip,
                                         const ptl_cpu_panel *panels, int count)
{
    _Static_assert(MR <= 12, "each height needs a line here");
    multiply_if_rows(is_sparse_a, 12, strip, panels, count);
    multiply_if_rows(is_sparse_a, 11, strip, panels, count);
    multiply_if_rows(is_sparse_a, 10, strip, panels, count);
    multiply_if_rows(is_sparse_a, 9, strip, panels, count);
    multiply_if_rows(is_sparse_a, 8, strip, panels, count);
    multiply_if_rows(is_sparse_a, 7, strip, panels, count);
    multiply_if_rows(is_sparse_a, 6, strip, panels, count);
    multiply_if_rows(is_sparse_a, 5, strip, panels, count);
    multiply_if_rows(is_sparse_a, 4, strip, panels, count);
    multiply_if_rows(is_sparse_a, 3, strip, panels, count);
    multiply_if_rows(is_sparse_a, 2, strip, panels, count);
    multiply_if_rows(is_sparse_a, 1, strip, panels, count);
}

static void multiply(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    multiply_any_height(false, strip, panels, count);
}

static void multiply_sparse_a(const ptl_cpu_strip *strip, const ptl_cpu_panel *panels, int count)
{
    multiply_any_height(true, strip, panels, count);
}

/* ---- GEMMs with one row ---- */

/* The rows or columns of b that are read side by side. */
enum { STREAMS = 8 };

PTL_SPECIALISED void add_scaled_part(portile_dtype dtype, int rows, const float *factors,
                                     const ptl_cpu_view *b, int col, int count, float *acc)
{
    vector sum = load_part(PORTILE_F32, acc + col, count);
    PTL_UNROLLED
    for (int r = 0; r < rows; r++)
        sum = multiply_add(splat(factors[r]), load_part(dtype, ptl_cpu_element(b, r, col), count),
                           sum);
    put_part(PORTILE_F32, acc + col, sum, count);
}

PTL_SPECIALISED void add_scaled_rows(portile_dtype dtype, int rows, const float *factors,
                                     ptl_cpu_view b, int cols, float *acc)
{
    b.dtype = dtype;
    b.col_stride = 1;
    const int whole = whole_vectors(cols);
    for (int c = 0; c < whole; c += LANES)
        add_scaled_part(dtype, rows, factors, &b, c, LANES, acc);
    if (whole < cols)
        add_scaled_part(dtype, rows, factors, &b, whole, cols - whole, acc);
}

static void row_times_rows(const float *row, const ptl_cpu_view *b, int depth, int cols, float *acc)
{
    memset(acc, 0, (size_t)cols * sizeof *acc);
    int k = 0;
    for (; k + STREAMS <= depth; k += STREAMS)
        FOR_FLOAT_TYPE(b->dtype, add_scaled_rows, STREAMS, row + k, ptl_cpu_view_from(b, k, 0),
                       cols, acc);
    for (; k < depth; k++)
        FOR_FLOAT_TYPE(b->dtype, add_scaled_rows, 1, row + k, ptl_cpu_view_from(b, k, 0), cols,
                       acc);
}

PTL_SPECIALISED void dot_part(portile_dtype dtype, int cols, const float *row,
                              const ptl_cpu_view *b, int k, int count, vector lanes[STREAMS])
{
    const vector factors = load_part(PORTILE_F32, row + k, count);
    PTL_UNROLLED
    for (int c = 0; c < cols; c++)
        lanes[c] =
            multiply_add(factors, load_part(dtype, ptl_cpu_element(b, k, c), count), lanes[c]);
}

PTL_SPECIALISED void dot_columns(portile_dtype dtype, int cols, const float *row, ptl_cpu_view b,
                                 int depth, int spacing, float *acc)
{
    b.dtype = dtype;
    b.row_stride = 1;
    b.col_stride *= spacing;
    vector lanes[STREAMS] = {{0}};
    const int whole = whole_vectors(depth);
    for (int k = 0; k < whole; k += LANES)
        dot_part(dtype, cols, row, &b, k, LANES, lanes);
    if (whole < depth)
        dot_part(dtype, cols, row, &b, whole, depth - whole, lanes);
    PTL_UNROLLED
    for (int c = 0; c < cols; c++)
        acc[(int64_t)c * spacing] = sum_of_lanes(lanes[c]);
}

/* Each stream takes a stretch of neighbouring columns, which as a rule is one run of memory.
 * Hardware prefetchers lose their way among short runs that share a page. */
static void row_times_columns(const float *row, const ptl_cpu_view *b, int depth, int cols,
                              float *acc)
{
    const int stretch = cols / STREAMS;
    for (int c = 0; c < stretch; c++)
        FOR_FLOAT_TYPE(b->dtype, dot_columns, STREAMS, row, ptl_cpu_view_from(b, 0, c), depth,
                       stretch, acc + c);
    for (int c = stretch * STREAMS; c < cols; c++)
        FOR_FLOAT_TYPE(b->dtype, dot_columns, 1, row, ptl_cpu_view_from(b, 0, c), depth, 1,
                       acc + c);
}

#endif
