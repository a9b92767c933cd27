#include "gemm.h"
#include "src/check/batch.h"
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
        return ptl_fail(PORTILE_INVALID, "%s is %s; it must be f32", out->name,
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

enum { K, V, D_OUT, D_K, D_V, TENSORS };

/* An absent gradient passes. */
static portile_status check_gradient(const ptl_view *gradient, const ptl_view *input,
                                     const ptl_view *x)
{
    if (!gradient->memory)
        return PORTILE_OK;
    PTL_TRY(ptl_check_last_axes(gradient, 2, input->shape + input->rank - 2, &x[K], &x[V]));
    return ptl_check_same_batch(gradient, &x[D_OUT]);
}

static portile_status check_backward(const ptl_view *x, const portile_k_cross_mm_options *options)
{
    if (options->beta != 0)
        return ptl_fail(PORTILE_INVALID, "options.beta is %g; for the gradients it must be 0",
                        (double)options->beta);
    PTL_TRY(ptl_check_precision(options->precision));
    PTL_TRY(check_shapes(&x[K], &x[V], &x[D_OUT]));
    PTL_TRY(ptl_check_same_type(&x[K], &x[V]));
    for (int i = K; i <= V; i++) {
        PTL_TRY(ptl_check_batch(&x[i], &x[D_OUT]));
        PTL_TRY(check_gradient(&x[D_K + i], &x[i], x));
    }
    if (ptl_cols_of(&x[K]) > PTL_TAYLOR_MAX_WIDTH)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "k is %" PRId64 " wide; the limit for the gradients is %d",
                        ptl_cols_of(&x[K]), PTL_TAYLOR_MAX_WIDTH);
    return PORTILE_OK;
}

portile_status portile_k_cross_mm_backward(portile_device *device, const portile_tensor *k,
                                           const portile_tensor *v, const portile_tensor *d_out,
                                           const portile_tensor *d_k, const portile_tensor *d_v,
                                           const portile_k_cross_mm_options *options)
{
    ptl_enter(__func__);
    portile_k_cross_mm_options known = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    const ptl_operand operands[TENSORS] = {{"k", k, PTL_READ},
                                           {"v", v, PTL_READ},
                                           {"d_out", d_out, PTL_READ},
                                           {"d_k", d_k, PTL_WRITTEN | PTL_OPTIONAL},
                                           {"d_v", d_v, PTL_WRITTEN | PTL_OPTIONAL}};
    ptl_view x[TENSORS];
    PTL_TRY(ptl_check_operands(device, operands, TENSORS, x));
    PTL_TRY(check_backward(x, &known));
    PTL_TRY(ptl_check_call(device, x, TENSORS, known.events));
    if (x[D_K].count == 0 && x[D_V].count == 0)
        return ptl_skip(device, known.events);

    ptl_k_cross_backward problem = {.tokens = ptl_rows_of(&x[K]),
                                    .cols = ptl_cols_of(&x[V]),
                                    .width = (int)ptl_cols_of(&x[K]),
                                    .precision = known.precision};
    ptl_matrix *matrices[TENSORS] = {&problem.k, &problem.v, &problem.d_out, &problem.d_k,
                                     &problem.d_v};
    ptl_batched batched[TENSORS];
    for (int i = K; i < TENSORS; i++) {
        *matrices[i] = ptl_matrix_of(&x[i]);
        if (i >= D_K && x[i].count == 0)
            matrices[i]->memory = NULL;
        batched[i] = (ptl_batched){&x[i], matrices[i]};
    }
    problem.batch = ptl_merge_batch(&x[D_OUT], batched, TENSORS);
    PTL_TRY(ptl_check_work((double)problem.batch.count * (double)problem.tokens *
                           (double)ptl_rows_of(&x[D_OUT]) * (double)problem.cols));
    return device->backend->k_cross_backward(device->state, &problem, known.events);
}
