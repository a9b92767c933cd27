/* A whole small GEMM of f32 matrices, which is over sooner than packing them would be. */
#ifndef PTL_CPU_UNITS_VECTOR_IN_PLACE_H
#define PTL_CPU_UNITS_VECTOR_IN_PLACE_H

#include "cpu/units/vector/store.h"

/* As many accumulators as keep two multiply-add units busy. */
enum { IN_PLACE_ROWS = 8 };

PTL_SPECIALISED void multiply_patch(const ptl_cpu_small_gemm *gemm, int row, int rows, int col,
                                    int cols)
{
    const int64_t a_stride = gemm->a_stride;
    const float *a = gemm->a + row * a_stride;
    const float *b = gemm->b + col;
    vector acc[IN_PLACE_ROWS];
    PTL_UNROLLED
    for (int r = 0; r < rows; r++)
        acc[r] = splat(0);
    for (int k = 0; k < gemm->depth; k++, a++, b += gemm->b_stride) {
        const vector terms = load_part(PORTILE_F32, b, cols);
        PTL_UNROLLED
        for (int r = 0; r < rows; r++)
            acc[r] = multiply_add(splat(a[r * a_stride]), terms, acc[r]);
    }
    const ptl_cpu_scale scale = gemm->scale;
    const int64_t c_stride = gemm->c_stride;
    float *c = gemm->c + row * c_stride + col;
    PTL_UNROLLED
    for (int r = 0; r < rows; r++)
        put_scaled(PORTILE_F32, (char *)(c + r * c_stride), acc[r], scale, cols);
}

PTL_SPECIALISED void multiply_columns(const ptl_cpu_small_gemm *gemm, int col, int cols)
{
    int row = 0;
    for (; row + IN_PLACE_ROWS <= gemm->rows; row += IN_PLACE_ROWS)
        multiply_patch(gemm, row, IN_PLACE_ROWS, col, cols);
    PTL_UNROLLED
    for (int shift = 2; shift >= 0; shift--) {
        if (gemm->rows & (1 << shift)) {
            multiply_patch(gemm, row, 1 << shift, col, cols);
            row += 1 << shift;
        }
    }
}

static void multiply_in_place(const ptl_cpu_small_gemm *gemm)
{
    const int whole = whole_vectors(gemm->cols);
    for (int col = 0; col < whole; col += LANES)
        multiply_columns(gemm, col, LANES);
    if (whole < gemm->cols)
        multiply_columns(gemm, whole, gemm->cols - whole);
}

#endif
