#include "class.h"

enum { SIGNIFICANT_BITS = 4, SIXTEENTHS = 16 };

static uint64_t round_size_up(int64_t size)
{
    const int dropped = 64 - __builtin_clzll((uint64_t)size | 1) - SIGNIFICANT_BITS;
    const uint64_t mask = dropped > 0 ? (UINT64_C(1) << dropped) - 1 : 0;
    return ((uint64_t)size + mask) & ~mask;
}

static uint64_t stored_sixteenths(const ptl_gemm *gemm, const ptl_pattern *pattern)
{
    const int64_t rows = gemm->b.kind == PTL_BLOCKS ? gemm->k : gemm->m;
    const int64_t cols = gemm->a.kind == PTL_BLOCKS ? gemm->k : gemm->n;
    const double area = (double)pattern->heads * (double)rows * (double)cols;
    const double stored = (double)pattern->count * pattern->block * pattern->block;
    return area > 0 ? ((uint64_t)(2 * SIXTEENTHS * stored / area) + 1) / 2 : 0;
}

ptl_cl_class ptl_cl_classify(const ptl_cl_problem *problem)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_cl_gemm *arguments = &problem->arguments;
    const ptl_pattern *pattern = ptl_cl_pattern_of(gemm);
    return (ptl_cl_class){.sizes = {round_size_up(gemm->batch_count), round_size_up(gemm->m),
                                    round_size_up(gemm->n), round_size_up(gemm->k)},
                          .mode = (uint64_t)ptl_cl_mode_of(gemm),
                          .dtype = gemm->a.dtype,
                          .c_dtype = gemm->c.dtype,
                          .precision = gemm->precision,
                          .a_is_column_major = !arguments->a.inner_major,
                          .b_is_column_major = arguments->b.inner_major != 0,
                          .vector_widths = {arguments->a.vector_width, arguments->b.vector_width,
                                            arguments->c.vector_width},
                          .has_beta = gemm->beta != 0,
                          .block = pattern ? (uint64_t)pattern->block : 0,
                          .stored = pattern ? stored_sixteenths(gemm, pattern) : SIXTEENTHS};
}
