#include "problem.h"

#include "cl/runtime/matrices.h"

#include <stdlib.h>

enum { WIDEST_ACCESS_BYTES = 16 };

_Static_assert(PTL_CL_NO_ACTIVATION == PORTILE_ACTIVATION_NONE &&
                   PTL_CL_RELU == PORTILE_ACTIVATION_RELU &&
                   PTL_CL_GELU == PORTILE_ACTIVATION_GELU &&
                   PTL_CL_GELU_TANH == PORTILE_ACTIVATION_GELU_TANH &&
                   PTL_CL_SILU == PORTILE_ACTIVATION_SILU,
               "the kernels' constants must match the host's");

/* Whether memory runs along the inner axis. One of length 1 leaves that role to the other, unless
 * the other is not contiguous either. */
static bool is_inner_major(int64_t outer_stride, int64_t outers, int64_t inner_stride,
                           int64_t inners)
{
    if (inners == 1 || outers == 1)
        return inners == 1 ? outers == 1 || outer_stride != 1 : inner_stride == 1;
    if (inner_stride == 0 || outer_stride == 0)
        return outer_stride == 0;
    return llabs(inner_stride) <= llabs(outer_stride);
}

/* `x` has the outer axis as its rows. */
static ptl_cl_matrix describe_matrix(const ptl_gemm *gemm, const ptl_matrix *x, int64_t inners,
                                     int64_t outers, bool inner_major)
{
    const bool is_contiguous =
        inner_major ? x->col_stride == 1 || inners <= 1 : x->row_stride == 1 || outers <= 1;
    ptl_cl_matrix matrix = ptl_cl_describe_matrix(
        gemm->batch_rank, x, (uint64_t)(inner_major ? x->row_stride : x->col_stride),
        is_contiguous ? WIDEST_ACCESS_BYTES / ptl_dtype_size(x->dtype) : 1);
    matrix.inner_major = inner_major;
    return matrix;
}

static ptl_cl_matrix describe_operand(const ptl_gemm *gemm, const ptl_matrix *x, int64_t outers)
{
    const bool k_major =
        x->kind != PTL_PAIRS && is_inner_major(x->row_stride, outers, x->col_stride, gemm->k);
    return describe_matrix(gemm, x, gemm->k, outers, k_major);
}

static bool has_contiguous_rows(const ptl_gemm *gemm)
{
    return is_inner_major(gemm->c.row_stride, gemm->m, gemm->c.col_stride, gemm->n);
}

static void describe_all(ptl_cl_problem *problem, bool c_inner_major)
{
    const ptl_gemm *gemm = &problem->gemm;
    const ptl_matrix b = ptl_matrix_transposed(&gemm->b);
    problem->gate = 0;
    problem->is_rough = false;
    problem->arguments =
        (ptl_cl_gemm){.a = describe_operand(
                          gemm, &gemm->a, gemm->a.kind == PTL_PAIRS ? gemm->a.pair_width : gemm->m),
                      .b = describe_operand(gemm, &b, gemm->n),
                      .c = describe_matrix(gemm, &gemm->c, gemm->n, gemm->m, c_inner_major),
                      .m = gemm->m,
                      .n = gemm->n,
                      .k = gemm->k,
                      .batch_count = gemm->batch_count,
                      .block_shift = gemm->col_group ? __builtin_ctz((unsigned)gemm->col_group) : 0,
                      .pair_width = (int)gemm->a.pair_width,
                      .batch_rank = gemm->batch_rank,
                      .c_dtype = gemm->c.dtype,
                      .alpha = gemm->alpha,
                      .beta = gemm->beta,
                      .activation = gemm->activation};
    if (gemm->bias.memory) {
        problem->arguments.bias = describe_matrix(gemm, &gemm->bias, gemm->n, gemm->m, true);
        problem->arguments.bias_dtype = gemm->bias.dtype;
    }
    for (int axis = 0; axis < gemm->batch_rank; axis++)
        problem->arguments.batch_shape[axis] = gemm->batch_shape[gemm->batch_rank - 1 - axis];
}

void ptl_cl_describe(const ptl_gemm *gemm, ptl_cl_problem *problem)
{
    problem->gemm = *gemm;
    if (gemm->a.kind != PTL_PAIRS && !gemm->col_group && !has_contiguous_rows(gemm))
        ptl_gemm_transpose(&problem->gemm);
    describe_all(problem, true);
}

void ptl_cl_describe_flipped(const ptl_gemm *gemm, ptl_cl_problem *problem)
{
    problem->gemm = *gemm;
    ptl_gemm_transpose(&problem->gemm);
    describe_all(problem, has_contiguous_rows(&problem->gemm));
}

int ptl_cl_mode_of(const ptl_gemm *gemm)
{
    if (gemm->a.kind != PTL_STRIDED)
        return gemm->a.kind == PTL_PAIRS ? PTL_CL_PAIRS : PTL_CL_SPARSE_A;
    if (gemm->b.kind == PTL_BLOCKS)
        return PTL_CL_SPARSE_B;
    return gemm->c.kind == PTL_BLOCKS ? PTL_CL_SPARSE_C : PTL_CL_DENSE;
}

ptl_pattern *ptl_cl_pattern_of(const ptl_gemm *gemm)
{
    if (gemm->b.kind == PTL_BLOCKS)
        return gemm->b.by_col;
    return gemm->a.kind == PTL_BLOCKS ? gemm->a.by_row : gemm->c.by_row;
}

bool ptl_cl_suits_tma(const ptl_cl_matrix *matrix)
{
    /* Its strides are unsigned, and have 40 bits. */
    const int64_t line_stride = PTL_CL_LINE_STRIDE(matrix);
    return matrix->vector_width == 8 && line_stride >= 0 && line_stride < INT64_C(1) << 39;
}
