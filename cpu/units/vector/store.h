/* What writes a result: a GEMM's epilogue. */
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

#endif
