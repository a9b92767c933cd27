#include "gemm.h"
#include "src/check/options.h"

#include <inttypes.h>

static portile_status require_matrix(const ptl_view *view, const char *axes)
{
    if (view->rank < 2)
        return ptl_fail(PORTILE_INVALID, "%s is %s; it must be (..., %s)", view->name,
                        PTL_SHAPE_OF(view), axes);
    return PORTILE_OK;
}

static portile_status check_shapes(const ptl_view *k, const ptl_view *v, const ptl_view *out)
{
    PTL_TRY(require_matrix(k, "N, d"));
    PTL_TRY(require_matrix(v, "N, dv"));
    PTL_TRY(require_matrix(out, "d(d-1)/2, dv"));
    if (ptl_rows_of(k) != ptl_rows_of(v))
        return ptl_fail(PORTILE_INVALID,
                        "k is %s and v is %s; their row counts %" PRId64 " and %" PRId64
                        " must match",
                        PTL_SHAPE_OF(k), PTL_SHAPE_OF(v), ptl_rows_of(k), ptl_rows_of(v));
    const int64_t d = ptl_cols_of(k);
    if (d > INT32_MAX)
        return ptl_fail(PORTILE_INVALID, "k is %s, and the size of its pairs overflows 64 bits",
                        PTL_SHAPE_OF(k));
    const int64_t expected[] = {d * (d - 1) / 2, ptl_cols_of(v)};
    PTL_TRY(ptl_check_last_axes(out, 2, expected, k, v));
    if (out->dtype != PORTILE_F32)
        return ptl_fail(PORTILE_INVALID, "out is %s; it must be f32",
                        portile_dtype_name(out->dtype));
    return PORTILE_OK;
}

portile_status portile_k_cross_mm(portile_device *device, const portile_tensor *k,
                                  const portile_tensor *v, const portile_tensor *out,
                                  const portile_k_cross_mm_options *options)
{
    ptl_enter(__func__);
    portile_k_cross_mm_options known = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    const ptl_operand operands[] = {
        {"k", k, PTL_READ}, {"v", v, PTL_READ}, {"out", out, ptl_role_under_beta(known.beta)}};
    ptl_view x[OPERANDS];
    PTL_TRY(ptl_check_operands(device, operands, OPERANDS, x));
    PTL_TRY(check_shapes(&x[A], &x[B], &x[C]));

    const ptl_matrix keys = ptl_matrix_of(&x[A]);
    ptl_gemm gemm = {.m = ptl_rows_of(&x[C]),
                     .n = ptl_cols_of(&x[C]),
                     .k = ptl_rows_of(&x[A]),
                     .a = ptl_matrix_transposed(&keys),
                     .b = ptl_matrix_of(&x[B]),
                     .c = ptl_matrix_of(&x[C]),
                     .alpha = 2, /* each pair i < j also stands for j, i */
                     .beta = known.beta,
                     .precision = known.precision};
    gemm.a.kind = PTL_PAIRS;
    gemm.a.pair_width = ptl_cols_of(&x[A]);
    return ptl_run_batched_gemm(device, &gemm, x, known.events);
}
