#include "gemm.h"
#include "src/check/options.h"

#include <inttypes.h>

static void insert_axis(ptl_view *view, int at)
{
    for (int axis = view->rank++; axis > at; axis--) {
        view->shape[axis] = view->shape[axis - 1];
        view->strides[axis] = view->strides[axis - 1];
    }
    view->shape[at] = 1;
    view->strides[at] = 0;
}

/* Checks the matrix axes as the caller gave them, then gives each vector its axis of length 1. */
static portile_status make_matrices(ptl_view *a, ptl_view *b, ptl_view *c)
{
    if (a->rank == 0 || b->rank == 0)
        return ptl_fail(PORTILE_INVALID, "%s has rank 0; it must be a vector or a matrix",
                        a->rank == 0 ? "a" : "b");
    const bool has_rows = a->rank > 1;
    const bool has_cols = b->rank > 1;
    const int64_t a_inner = a->shape[a->rank - 1];
    const int64_t b_inner = b->shape[b->rank - 1 - has_cols];
    if (a_inner != b_inner)
        return ptl_fail(PORTILE_INVALID,
                        "a is %s and b is %s; the inner sizes %" PRId64 " and %" PRId64
                        " must match",
                        PTL_SHAPE_OF(a), PTL_SHAPE_OF(b), a_inner, b_inner);

    int64_t expected[2] = {0};
    int axes = 0;
    if (has_rows)
        expected[axes++] = a->shape[a->rank - 2];
    if (has_cols)
        expected[axes++] = b->shape[b->rank - 1];
    PTL_TRY(ptl_check_last_axes(c, axes, expected, a, b));
    if (c->rank - axes > PTL_MAX_BATCH_RANK)
        return ptl_fail(PORTILE_INVALID, "c is %s, with %d batch axes; at most %d are allowed",
                        PTL_SHAPE_OF(c), c->rank - axes, PTL_MAX_BATCH_RANK);

    if (!has_cols) {
        insert_axis(b, 1);
        insert_axis(c, c->rank);
    }
    if (!has_rows) {
        insert_axis(a, 0);
        insert_axis(c, c->rank - 1);
    }
    return PORTILE_OK;
}

portile_status portile_matmul(portile_device *device, const portile_tensor *a,
                              const portile_tensor *b, const portile_tensor *c,
                              const portile_matmul_options *options)
{
    ptl_enter(__func__);
    portile_matmul_options known = PORTILE_MATMUL_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    if (known.reserved != 0)
        return ptl_fail(PORTILE_INVALID, "options.reserved is %d; it must be 0",
                        (int)known.reserved);
    const ptl_operand operands[] = {
        {"a", a, PTL_READ}, {"b", b, PTL_READ}, {"c", c, ptl_role_under_beta(known.beta)}};
    ptl_view x[OPERANDS];
    PTL_TRY(ptl_check_operands(device, operands, OPERANDS, x));
    PTL_TRY(make_matrices(&x[A], &x[B], &x[C]));

    ptl_gemm gemm = {.m = ptl_rows_of(&x[A]),
                     .n = ptl_cols_of(&x[B]),
                     .k = ptl_cols_of(&x[A]),
                     .a = ptl_matrix_of(&x[A]),
                     .b = ptl_matrix_of(&x[B]),
                     .c = ptl_matrix_of(&x[C]),
                     .alpha = known.alpha,
                     .beta = known.beta,
                     .precision = known.precision};
    return ptl_run_batched_gemm(device, &gemm, x, known.events);
}
