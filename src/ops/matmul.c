#include "gemm.h"
#include "src/check/batch.h"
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

static void insert_lacking_axes(ptl_view *view, bool has_rows, bool has_cols)
{
    if (!has_cols)
        insert_axis(view, view->rank);
    if (!has_rows)
        insert_axis(view, view->rank - 1);
}

/* Checks the matrix axes as the caller gave them, then gives each vector its axis of length 1. */
static portile_status make_matrices(ptl_view *a, ptl_view *b, ptl_view *c, ptl_view *bias)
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
    if (!ptl_broadcasts(bias, c, 0))
        return ptl_refuse_pair(bias, c, "the first must broadcast to the second");

    while (bias->rank < axes)
        insert_axis(bias, 0);
    insert_lacking_axes(a, has_rows, true);
    insert_lacking_axes(b, true, has_cols);
    insert_lacking_axes(c, has_rows, has_cols);
    insert_lacking_axes(bias, has_rows, has_cols);
    return PORTILE_OK;
}

static portile_status read_options(const portile_matmul_options *given,
                                   portile_matmul_options *known)
{
    PTL_TRY(PTL_READ_GROWN_OPTIONS(given, known, offsetof(portile_matmul_options, bias)));
    PTL_TRY(ptl_check_reserved(known->reserved));
    if (known->also_reserved != 0)
        return ptl_fail(PORTILE_INVALID, "options.also_reserved is %d; it must be 0",
                        (int)known->also_reserved);
    if (known->activation < PORTILE_ACTIVATION_NONE || known->activation > PORTILE_ACTIVATION_SILU)
        return ptl_fail(PORTILE_INVALID,
                        "options.activation is %d; it must be PORTILE_ACTIVATION_NONE, _RELU, "
                        "_GELU, _GELU_TANH or _SILU",
                        (int)known->activation);
    return PORTILE_OK;
}

portile_status portile_matmul(portile_device *device, const portile_tensor *a,
                              const portile_tensor *b, const portile_tensor *c,
                              const portile_matmul_options *options)
{
    ptl_enter(__func__);
    portile_matmul_options known = PORTILE_MATMUL_OPTIONS_INIT;
    PTL_TRY(read_options(options, &known));
    const ptl_operand operands[] = {{"a", a, PTL_READ},
                                    {"b", b, PTL_READ},
                                    {"c", c, ptl_role_under_beta(known.beta)},
                                    {"bias", known.bias, PTL_READ | PTL_OPTIONAL}};
    ptl_view x[OPERANDS + 1];
    PTL_TRY(ptl_check_operands(device, operands, OPERANDS + 1, x));
    PTL_TRY(make_matrices(&x[A], &x[B], &x[C], &x[BIAS]));

    ptl_gemm gemm = {.m = ptl_rows_of(&x[A]),
                     .n = ptl_cols_of(&x[B]),
                     .k = ptl_cols_of(&x[A]),
                     .a = ptl_matrix_of(&x[A]),
                     .b = ptl_matrix_of(&x[B]),
                     .c = ptl_matrix_of(&x[C]),
                     .bias = ptl_matrix_of(&x[BIAS]),
                     .alpha = known.alpha,
                     .beta = known.beta,
                     .precision = known.precision,
                     .activation = known.activation};
    return ptl_run_batched_gemm(device, &gemm, x, known.events);
}
