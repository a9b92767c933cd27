/* What writes a result: a GEMM's epilogue, and add. */
#ifndef PTL_CPU_UNITS_VECTOR_STORE_H
#define PTL_CPU_UNITS_VECTOR_STORE_H

#include "cpu/units/vector/elements.h"

PTL_SPECIALISED void put_scaled(portile_dtype dtype, char *to, vector acc, ptl_cpu_scale scale,
                                int count)
{
    vector values = splat(scale.alpha) * acc;
    if (scale.beta != 0)
        values = multiply_add(splat(scale.beta), load_part(dtype, to, count), values);
    put_part(dtype, to, with_quiet_nans(values), count);
}

PTL_SPECIALISED void store_by_row(portile_dtype dtype, const float *acc, int64_t acc_stride,
                                  int rows, int cols, ptl_cpu_scale scale, ptl_cpu_view to)
{
    to.dtype = dtype;
    to.col_stride = 1;
    const int whole = whole_vectors(cols);
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < whole; c += LANES)
            put_scaled(dtype, ptl_cpu_element(&to, r, c), load_floats(acc + r * acc_stride + c),
                       scale, LANES);
    }
    const int rest = cols - whole;
    for (int r = 0; rest > 0 && r < rows; r++)
        put_scaled(dtype, ptl_cpu_element(&to, r, whole),
                   load_part(PORTILE_F32, acc + r * acc_stride + whole, rest), scale, rest);
}

PTL_SPECIALISED void store_square(portile_dtype dtype, const float *acc, int64_t acc_stride,
                                  int rows, int cols, ptl_cpu_scale scale, ptl_cpu_view to)
{
    vector square[LANES];
    load_transposed(PORTILE_F32, (const char *)acc, acc_stride * (int64_t)sizeof *acc, rows, cols,
                    square);
    PTL_UNROLLED
    for (int i = 0; i < LANES; i++) {
        if (i < cols)
            put_scaled(dtype, ptl_cpu_element(&to, 0, i), square[i], scale, rows);
    }
}

PTL_SPECIALISED void store_by_column(portile_dtype dtype, const float *acc, int64_t acc_stride,
                                     int rows, int cols, ptl_cpu_scale scale, ptl_cpu_view to)
{
    to.dtype = dtype;
    to.row_stride = 1;
    for (int c = 0; c < cols; c += LANES) {
        for (int r = 0; r < rows; r += LANES) {
            const float *from = acc + r * acc_stride + c;
            const ptl_cpu_view corner = ptl_cpu_view_from(&to, r, c);
            if (r + LANES <= rows && c + LANES <= cols)
                store_square(dtype, from, acc_stride, LANES, LANES, scale, corner);
            else
                store_square(dtype, from, acc_stride, (int)ptl_min(LANES, rows - r),
                             (int)ptl_min(LANES, cols - c), scale, corner);
        }
    }
}

static void epilogue(const float *acc, int64_t acc_stride, int rows, int cols, ptl_cpu_scale scale,
                     const ptl_cpu_view *to)
{
    if (to->col_stride == 1 && cols >= FEWEST_WORTH_A_VECTOR)
        FOR_FLOAT_TYPE(to->dtype, store_by_row, acc, acc_stride, rows, cols, scale, *to);
    else if (to->row_stride == 1 && rows >= FEWEST_WORTH_A_VECTOR)
        FOR_FLOAT_TYPE(to->dtype, store_by_column, acc, acc_stride, rows, cols, scale, *to);
    else
        ptl_cpu_scalar_epilogue(acc, acc_stride, rows, cols, scale, to);
}

/* ---- add ---- */

PTL_SPECIALISED vector load_or_repeat(const ptl_cpu_view *row, int col, int count)
{
    if (row->col_stride == 0)
        return splat(ptl_cpu_load(row->data, row->dtype));
    return load_part(row->dtype, row->data + (int64_t)col * ptl_dtype_size(row->dtype), count);
}

PTL_SPECIALISED vector sum_at(const ptl_cpu_view *a, const ptl_cpu_view *b, int col, int count)
{
    return with_quiet_nans(load_or_repeat(a, col, count) + load_or_repeat(b, col, count));
}

PTL_SPECIALISED void add_row(portile_dtype dtype, ptl_cpu_view a, ptl_cpu_view b, char *to,
                             int cols, bool bypass_cache)
{
    if (cols < LANES) {
        put_part(dtype, to, sum_at(&a, &b, 0, cols), cols);
        return;
    }
    const int64_t size = ptl_dtype_size(dtype);
    const int last = cols - LANES;
    /* The two ends overlap the aligned middle. They are summed first, as `to` may be an input. */
    const vector head = sum_at(&a, &b, 0, LANES);
    const vector tail = sum_at(&a, &b, last, LANES);
    const int first = (int)(-(uintptr_t)to / size % LANES);
    const bool stream = bypass_cache && (uintptr_t)to % size == 0;
    int c = first;
    if (a.col_stride && b.col_stride) {
        for (; c <= last; c += LANES) {
            const vector sum = load(dtype, a.data + c * size) + load(dtype, b.data + c * size);
            put(dtype, to + c * size, with_quiet_nans(sum), stream);
        }
    } else {
        for (; c <= last; c += LANES)
            put(dtype, to + c * size, sum_at(&a, &b, c, LANES), stream);
    }
    if (first > 0)
        put(dtype, to, head, false);
    if (c < cols)
        put(dtype, to + last * size, tail, false);
}

PTL_SPECIALISED void add_as(portile_dtype dtype, ptl_cpu_view a, ptl_cpu_view b, ptl_cpu_view out,
                            int rows, int cols, bool bypass_cache)
{
    a.dtype = b.dtype = out.dtype = dtype;
    for (int r = 0; r < rows; r++)
        add_row(dtype, ptl_cpu_view_from(&a, r, 0), ptl_cpu_view_from(&b, r, 0),
                ptl_cpu_element(&out, r, 0), cols, bypass_cache);
}

static void add(const ptl_cpu_view *a, const ptl_cpu_view *b, const ptl_cpu_view *out, int rows,
                int cols, bool bypass_cache)
{
    if (cols < FEWEST_WORTH_A_VECTOR)
        ptl_cpu_scalar_add(a, b, out, rows, cols, bypass_cache);
    else
        FOR_FLOAT_TYPE(out->dtype, add_as, *a, *b, *out, rows, cols, bypass_cache);
    /* Streaming stores aren't ordered by the pool's atomics. */
    if (bypass_cache)
        end_streaming();
}

#endif
