/* As much of two kernels as the library's tests of a device need. */
#include "mock.h"

#include "cl/elementwise/arguments.h"
#include "cl/gemm/arguments.h"
#include "tests/sweep/numbers.h"

enum { MOST_ELEMENTS = 1 << 18 };

/* a, b and c are row-major, and c comes last. */
void mock_multiply(const void *arguments, void *memory)
{
    static float values[MOST_ELEMENTS];
    const ptl_cl_gemm p = *(const ptl_cl_gemm *)arguments;
    REQUIRE(p.c.offset + p.n <= MOST_ELEMENTS);
    for (int64_t i = 0; i < p.c.offset; i++)
        values[i] = (float)sweep_load(p.c_dtype, memory, i);
    for (int64_t i = 0; i < p.m; i++) {
        float *restrict sums = values + p.c.offset;
        for (int64_t j = 0; j < p.n; j++)
            sums[j] = 0;
        for (int64_t k = 0; k < p.k; k++) {
            const float a = values[p.a.offset + i * p.k + k];
            const float *restrict b = values + p.b.offset + k * p.n;
            for (int64_t j = 0; j < p.n; j++)
                sums[j] += a * b[j];
        }
        for (int64_t j = 0; j < p.n; j++)
            sweep_store(p.c_dtype, memory, p.c.offset + i * p.n + j, p.alpha * sums[j]);
    }
}

void mock_copy_vector(const void *arguments, const void *from, void *to)
{
    const ptl_cl_elementwise *p = arguments;
    if (p->is_add || p->rows > 1 || p->a.dtype != PTL_CL_F32 || p->out.dtype != PTL_CL_F32)
        return;
    for (int64_t i = 0; i < p->cols; i++)
        ((float *)to)[p->out.offset + i * p->out.across_stride] =
            ((const float *)from)[p->a.offset + i * p->a.across_stride];
}
