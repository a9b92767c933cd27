/* A whole small product of f32 matrices, which is over sooner than packing them would be. */
#ifndef PTL_CPU_UNITS_VECTOR_IN_PLACE_H
#define PTL_CPU_UNITS_VECTOR_IN_PLACE_H

#include "cpu/units/vector/store.h"

/* As many sums as keep two multiply-add units busy. */
enum { IN_PLACE_ROWS = 8 };

PTL_SPECIALISED void multiply_patch(const ptl_cpu_small_gemm *product, int row, int rows, int col,
                                    int cols)
{
    const int64_t a_stride = product->a_stride;
    const float *a = product->a + row * a_stride;
    const float *b = product->b + col;
    vector sums[IN_PLACE_ROWS];
    PTL_UNROLLED
    for (int r = 0; r < rows; r++)
        sums[r] = splat(0);
    for (int k = 0; k < product->depth; k++, a++, b += product->b_stride) {
        const vector terms = load_part(PORTILE_F32, b, cols);
        PTL_UNROLLED
        for (int r = 0; r < rows; r++)
            sums[r] = multiply_add(splat(a[r * a_stride]), terms, sums[r]);
    }
    const ptl_cpu_scale scale = product->scale;
    const int64_t c_stride = product->c_stride;
    float *c = product->c + row * c_stride + col;
    PTL_UNROLLED
    for (int r = 0; r < rows; r++)
        put_scaled(PORTILE_F32, (char *)(c + r * c_stride), sums[r], scale, cols);
}

PTL_SPECIALISED void multiply_columns(const ptl_cpu_small_gemm *product, int col, int cols)
{
    int row = 0;
    for (; row + IN_PLACE_ROWS <= product->rows; row += IN_PLACE_ROWS)
        multiply_patch(product, row, IN_PLACE_ROWS, col, cols);
    PTL_UNROLLED
    for (int shift = 2; shift >= 0; shift--) {
        if (product->rows & (1 << shift)) {
            multiply_patch(product, row, 1 << shift, col, cols);
            row += 1 << shift;
        }
    }
}

static void multiply_in_place(const ptl_cpu_small_gemm *product)
{
    const int whole = whole_vectors(product->cols);
    for (int col = 0; col < whole; col += LANES)
        multiply_columns(product, col, LANES);
    if (whole < product->cols)
        multiply_columns(product, whole, product->cols - whole);
}

#endif
