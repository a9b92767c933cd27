/* Packing, and moving elements unchanged. */
#ifndef PTL_CPU_UNITS_VECTOR_PACK_H
#define PTL_CPU_UNITS_VECTOR_PACK_H

#include "cpu/units/vector/elements.h"

/* Hardware prefetchers don't follow a walk down a wide matrix, so packing looks ahead itself. */
enum { ROWS_AHEAD = 8, COLS_AHEAD = 16 };

PTL_SPECIALISED void pack_by_row(portile_dtype dtype, ptl_cpu_view from, int rows, int cols,
                                 float *to, int64_t to_stride)
{
    from.dtype = dtype;
    from.col_stride = 1;
    for (int r = 0; r < rows; r++, to += to_stride) {
        if (cols < LANES) {
            put_part(PORTILE_F32, to, load_part(dtype, ptl_cpu_element(&from, r, 0), cols), cols);
            continue;
        }
        for (int c = 0; c < cols - LANES; c += LANES)
            put_floats(to + c, load(dtype, ptl_cpu_element(&from, r, c)));
        /* The last vector may overlap the one before. */
        put_floats(to + cols - LANES, load(dtype, ptl_cpu_element(&from, r, cols - LANES)));
    }
}

/* From contiguous columns to contiguous rows, in squares. The last may overlap the one before. */
PTL_SPECIALISED void transpose_squares(portile_dtype from_dtype, portile_dtype to_dtype,
                                       ptl_cpu_view from, ptl_cpu_view to, int rows, int cols)
{
    from.dtype = from_dtype;
    to.dtype = to_dtype;
    from.row_stride = to.col_stride = 1;
    const int64_t stride = from.col_stride * ptl_dtype_size(from_dtype);
    for (int next_col = 0; next_col < cols; next_col += LANES) {
        const int64_t c = ptl_min(next_col, cols - LANES);
        const int64_t ahead = ptl_min(c + COLS_AHEAD, cols - LANES);
        for (int next_row = 0; next_row < rows; next_row += LANES) {
            const int64_t r = ptl_min(next_row, rows - LANES);
            vector square[LANES];
            load_transposed(from_dtype, ptl_cpu_element(&from, r, c), stride, LANES, LANES, square);
            PTL_UNROLLED
            for (int i = 0; i < LANES; i++) {
                __builtin_prefetch(ptl_cpu_element(&from, r, ahead + i));
                put(to_dtype, ptl_cpu_element(&to, r + i, c), square[i], false);
            }
        }
    }
}

/* The same for a matrix with a side shorter than a vector. */
PTL_SPECIALISED void transpose_parts(portile_dtype from_dtype, portile_dtype to_dtype,
                                     const ptl_cpu_view *from, const ptl_cpu_view *to, int rows,
                                     int cols)
{
    const int64_t stride = from->col_stride * ptl_dtype_size(from_dtype);
    for (int c = 0; c < cols; c += LANES) {
        const int width = (int)ptl_min(LANES, cols - c);
        for (int r = 0; r < rows; r += LANES) {
            const int height = (int)ptl_min(LANES, rows - r);
            vector square[LANES];
            load_transposed(from_dtype, ptl_cpu_element(from, r, c), stride, width, height, square);
            for (int i = 0; i < height; i++)
                put_part(to_dtype, ptl_cpu_element(to, r + i, c), square[i], width);
        }
    }
}

PTL_SPECIALISED void transpose_as(portile_dtype from_dtype, portile_dtype to_dtype,
                                  const ptl_cpu_view *from, const ptl_cpu_view *to, int rows,
                                  int cols)
{
    if (rows >= LANES && cols >= LANES)
        transpose_squares(from_dtype, to_dtype, *from, *to, rows, cols);
    else
        transpose_parts(from_dtype, to_dtype, from, to, rows, cols);
}

static void pack(const ptl_cpu_view *from, int rows, int cols, float *to, int64_t to_stride)
{
    const ptl_cpu_view packed = ptl_cpu_view_of_floats(to, to_stride);
    if (from->col_stride == 1 && cols >= FEWEST_WORTH_A_VECTOR)
        FOR_FLOAT_TYPE(from->dtype, pack_by_row, *from, rows, cols, to, to_stride);
    else if (from->row_stride == 1 && ptl_min(rows, cols) >= FEWEST_WORTH_A_VECTOR)
        FOR_FLOAT_TYPE(from->dtype, transpose_as, PORTILE_F32, from, &packed, rows, cols);
    else
        ptl_cpu_scalar_pack(from, rows, cols, to, to_stride);
}

/* Only the size matters: any 32 bits pass unchanged as f32, and any 16 as bf16. */
static void move(const ptl_cpu_view *from, const ptl_cpu_view *to, int rows, int cols)
{
    const int size = ptl_dtype_size(from->dtype);
    if (from->row_stride != 1 || from->col_stride == 1 || to->col_stride != 1 ||
        ptl_min(rows, cols) < FEWEST_WORTH_A_VECTOR || (size != 4 && size != 2))
        ptl_cpu_scalar_move(from, to, rows, cols);
    else if (size == 4)
        transpose_as(PORTILE_F32, PORTILE_F32, from, to, rows, cols);
    else
        transpose_as(PORTILE_BF16, PORTILE_BF16, from, to, rows, cols);
}

static void move_uncached(const ptl_cpu_view *from, const ptl_cpu_view *to, int rows, int cols)
{
    const int64_t bytes = (int64_t)cols * ptl_dtype_size(to->dtype);
    const int64_t width = sizeof(vector);
    for (int r = 0; r < rows; r++) {
        const char *source = ptl_cpu_element(from, r, 0);
        char *target = ptl_cpu_element(to, r, 0);
        int64_t done = ptl_min(bytes, (int64_t)(-(uintptr_t)target % sizeof(vector)));
        if (done > 0)
            memcpy(target, source, (size_t)done);
        for (; done + width <= bytes; done += width)
            put(PORTILE_F32, target + done, load(PORTILE_F32, source + done), true);
        if (done < bytes)
            memcpy(target + done, source + done, (size_t)(bytes - done));
    }
    end_streaming();
}

PTL_SPECIALISED void pack_panels_as(portile_dtype dtype, ptl_cpu_view from, int depth, int cols,
                                    float *to, int64_t panel_stride)
{
    from.dtype = dtype;
    from.col_stride = 1;
    const int whole = cols & -NR;
    for (int k = 0; k < depth; k++, to += NR) {
        const int64_t ahead = ptl_min(k + ROWS_AHEAD, depth - 1);
        float *panel = to;
        for (int c = 0; c < whole; c += NR, panel += panel_stride) {
            PTL_UNROLLED
            for (int at = 0; at < NR; at += LANES) {
                if (at * ptl_dtype_size(dtype) % PTL_CPU_LINE_BYTES == 0)
                    __builtin_prefetch(ptl_cpu_element(&from, ahead, c + at));
                put_floats(panel + at, load(dtype, ptl_cpu_element(&from, k, c + at)));
            }
        }
        for (int c = whole; c < cols; c += LANES) {
            const int count = (int)ptl_min(LANES, cols - c);
            put_floats(panel + c - whole, load_part(dtype, ptl_cpu_element(&from, k, c), count));
        }
    }
}

static void pack_panels(const ptl_cpu_view *from, int depth, int cols, float *to,
                        int64_t panel_stride)
{
    /* Blocks and small matrices are often this narrow, and would feel the loops over columns. */
    if (cols == NR)
        FOR_FLOAT_TYPE(from->dtype, pack_panels_as, *from, depth, NR, to, 0);
    else if (cols == NR / 2)
        FOR_FLOAT_TYPE(from->dtype, pack_panels_as, *from, depth, NR / 2, to, 0);
    else
        FOR_FLOAT_TYPE(from->dtype, pack_panels_as, *from, depth, cols, to, panel_stride);
}

static void pack_pairs(const float *row, const float *others, int rows, int cols, float *to,
                       int64_t stride)
{
    for (int r = 0; r < rows; r++, others += stride, to += stride) {
#pragma GCC unroll 4
        for (int c = 0; c < whole_vectors(cols); c += LANES)
            put_floats(to + c, load_floats(row + c) * load_floats(others + c));
        for (int c = whole_vectors(cols); c < cols; c++)
            to[c] = row[c] * others[c];
    }
}

#endif
