/* Block-sparse matmul: from Triton's modes and flags to a GEMM. */
#include "blocksparse.h"

#include "src/check/options.h"

#include <inttypes.h>

typedef ptl_sparse_operand operand;

/* The fewest heads that both inputs of an sdd divide, as long as that can be counted. */
static int64_t dense_heads(const operand *operands)
{
    const int64_t a = operands[A].view->shape[AXIS_HEAD];
    const int64_t b = operands[B].view->shape[AXIS_HEAD];
    int64_t heads = 0;
    if (a == 0 || b == 0 || __builtin_mul_overflow(a / ptl_gcd(a, b), b, &heads))
        return ptl_max(a, b);
    return heads;
}

/* A layout of several heads fixes their number. With one head, the result tells it. */
static int64_t count_heads(const portile_layout *layout, const operand *operands)
{
    const ptl_pattern *pattern = &layout->by_row;
    if (pattern->heads != 1)
        return pattern->heads;
    const int64_t length = operands[C].view->shape[AXIS_HEAD];
    if (!operands[C].sparse)
        return length;
    const int64_t heads = dense_heads(operands);
    const bool fits = pattern->count > 0 && length > 0 && length % pattern->count == 0 &&
                      heads > 0 && length / pattern->count % heads == 0;
    return fits ? length / pattern->count : heads;
}

portile_status ptl_check_sparse_shape(const portile_layout *layout, const ptl_view *view,
                                      int64_t heads)
{
    const ptl_pattern *pattern = &layout->by_row;
    int64_t expected[RANK] = {view->shape[AXIS_Z], pattern->count, pattern->block, pattern->block};
    if (pattern->heads == 1 && __builtin_mul_overflow(pattern->count, heads, &expected[AXIS_HEAD]))
        return ptl_fail(PORTILE_INVALID, "the blocks of %" PRId64 " heads overflow 64 bits", heads);
    for (int axis = AXIS_HEAD; axis < RANK; axis++) {
        if (view->shape[axis] != expected[axis])
            return ptl_fail(PORTILE_INVALID,
                            "%s is %s, but it is the sparse tensor, (Z, nnz, block, block), and "
                            "must be %s",
                            view->name, PTL_SHAPE_OF(view), ptl_format_shape(RANK, expected).text);
    }
    return PORTILE_OK;
}

portile_status ptl_count_sparse_batch(int64_t z, int64_t heads, int64_t *count)
{
    if (__builtin_mul_overflow(z, heads, count))
        return ptl_fail(PORTILE_INVALID,
                        "Z is %" PRId64 " and there are %" PRId64
                        " heads, whose product overflows 64 bits",
                        z, heads);
    return PORTILE_OK;
}

static portile_status check_batch(const operand *x, const operand *c, int64_t heads)
{
    const bool is_result = x == c;
    const int64_t z = c->view->shape[AXIS_Z];
    const int64_t own_z = x->view->shape[AXIS_Z];
    const int64_t own_heads = x->view->shape[AXIS_HEAD];
    if (own_z != z && own_z != 1)
        return ptl_fail(PORTILE_INVALID, "%s is %s; its Z must be 1 or %s's %" PRId64,
                        x->view->name, PTL_SHAPE_OF(x->view), c->view->name, z);
    if (x->sparse || own_heads == heads || (!is_result && own_heads > 0 && heads % own_heads == 0))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s is %s; its %" PRId64 " heads must %s the product's %" PRId64, x->view->name,
                    PTL_SHAPE_OF(x->view), own_heads, is_result ? "match" : "divide", heads);
}

static void measure(const portile_layout *layout, operand *x)
{
    const int block = layout->by_row.block;
    const int64_t rows = x->sparse ? layout->by_row.lines * block : x->view->shape[AXIS_ROW];
    const int64_t cols = x->sparse ? layout->by_col.lines * block : x->view->shape[AXIS_COL];
    x->rows = x->transposed ? cols : rows;
    x->cols = x->transposed ? rows : cols;
}

static const char *how_measured(const operand *x)
{
    if (x->sparse)
        return x->transposed ? " by the transposed layout" : " by the layout";
    return x->transposed ? " once transposed" : "";
}

static portile_status check_matrix_sizes(const operand *a, const operand *b, const operand *c)
{
    if (a->cols != b->rows)
        return ptl_fail(PORTILE_INVALID,
                        "a is (%" PRId64 ", %" PRId64 ")%s and b is (%" PRId64 ", %" PRId64
                        ")%s; the inner sizes %" PRId64 " and %" PRId64 " must match",
                        a->rows, a->cols, how_measured(a), b->rows, b->cols, how_measured(b),
                        a->cols, b->rows);
    if (c->rows != a->rows || c->cols != b->cols)
        return ptl_fail(PORTILE_INVALID,
                        "%s is (%" PRId64 ", %" PRId64
                        ")%s, but the product of a and b is (%" PRId64 ", %" PRId64 ")",
                        c->view->name, c->rows, c->cols, how_measured(c), a->rows, b->cols);
    return PORTILE_OK;
}

ptl_matrix ptl_sparse_matrix(const portile_layout *layout, const operand *x, int64_t heads)
{
    /* A layout is immutable to its users, but the back end hangs its own tables on it. */
    portile_layout *shared = (portile_layout *)layout;
    const ptl_view *view = x->view;
    ptl_matrix matrix = ptl_matrix_of(view);
    matrix.batch_strides[AXIS_Z] = view->strides[AXIS_Z];
    if (x->sparse) {
        matrix.kind = PTL_BLOCKS;
        matrix.by_row = &shared->by_row;
        matrix.by_col = &shared->by_col;
        matrix.block_stride = view->strides[AXIS_HEAD];
        /* Otherwise the layout's block indices already run through the heads. */
        if (layout->by_row.heads == 1)
            matrix.batch_strides[AXIS_HEAD] = layout->by_row.count * matrix.block_stride;
    } else if (view->shape[AXIS_HEAD] > 0 && heads > 0) {
        matrix.batch_strides[AXIS_HEAD] = view->strides[AXIS_HEAD];
        matrix.head_group = heads / view->shape[AXIS_HEAD];
    }
    return x->transposed ? ptl_matrix_transposed(&matrix) : matrix;
}

ptl_gemm ptl_sparse_gemm(const portile_layout *layout, const ptl_sparse_call *call,
                         const operand *a, const operand *b, const operand *c)
{
    return (ptl_gemm){.m = a->rows,
                      .n = b->cols,
                      .k = a->cols,
                      .batch_rank = 2,
                      .batch_shape = {call->z, call->heads},
                      .batch_count = call->batch_count,
                      .a = ptl_sparse_matrix(layout, a, call->heads),
                      .b = ptl_sparse_matrix(layout, b, call->heads),
                      .c = ptl_sparse_matrix(layout, c, call->heads),
                      .alpha = call->options.alpha,
                      .beta = call->options.beta,
                      .precision = call->options.precision};
}

portile_status ptl_check_sparse_rank(const ptl_view *view, bool is_sparse)
{
    if (view->rank != RANK)
        return ptl_fail(PORTILE_INVALID, "%s is %s, of rank %d; it must be %s", view->name,
                        PTL_SHAPE_OF(view), view->rank,
                        is_sparse ? "(Z, nnz, block, block)" : "(Z, H, rows, cols)");
    return PORTILE_OK;
}

portile_status ptl_check_sparse_call(const portile_device *device, const portile_layout *layout,
                                     portile_blocksparse_mode mode,
                                     const ptl_operand tensors[OPERANDS], ptl_view views[OPERANDS],
                                     const portile_blocksparse_matmul_options *options,
                                     ptl_sparse_call *call)
{
    portile_blocksparse_matmul_options known = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    PTL_REQUIRE(layout);
    if (mode != PORTILE_SDD && mode != PORTILE_DSD && mode != PORTILE_DDS)
        return ptl_fail(PORTILE_INVALID,
                        "mode is %d; it must be PORTILE_SDD, PORTILE_DSD or PORTILE_DDS",
                        (int)mode);
    *call = (ptl_sparse_call){
        .operands = {{.sparse = mode == PORTILE_DSD, .transposed = known.trans_a != 0},
                     {.sparse = mode == PORTILE_DDS, .transposed = known.trans_b != 0},
                     {.sparse = mode == PORTILE_SDD, .transposed = known.trans_c != 0}},
        .options = known};
    operand *operands = call->operands;
    PTL_TRY(ptl_check_operands(device, tensors, OPERANDS, views));
    for (int i = A; i < OPERANDS; i++) {
        operands[i].view = &views[i];
        PTL_TRY(ptl_check_sparse_rank(operands[i].view, operands[i].sparse));
        measure(layout, &operands[i]);
    }
    PTL_TRY(ptl_check_layout(device, layout));
    call->z = operands[C].view->shape[AXIS_Z];
    call->heads = count_heads(layout, operands);
    for (int i = A; i < OPERANDS; i++) {
        if (operands[i].sparse)
            PTL_TRY(ptl_check_sparse_shape(layout, operands[i].view, call->heads));
        PTL_TRY(check_batch(&operands[i], &operands[C], call->heads));
    }
    if (operands[C].view->count > 0)
        PTL_TRY(ptl_count_sparse_batch(call->z, call->heads, &call->batch_count));
    return check_matrix_sizes(&operands[A], &operands[B], &operands[C]);
}

portile_status portile_blocksparse_matmul(portile_device *device, const portile_layout *layout,
                                          portile_blocksparse_mode mode, const portile_tensor *a,
                                          const portile_tensor *b, const portile_tensor *c,
                                          const portile_blocksparse_matmul_options *options)
{
    ptl_enter(__func__);
    const ptl_operand tensors[] = {{"a", a, PTL_READ}, {"b", b, PTL_READ}, {"c", c, 0}};
    ptl_view views[OPERANDS];
    ptl_sparse_call call;
    PTL_TRY(ptl_check_sparse_call(device, layout, mode, tensors, views, options, &call));
    views[C].role = ptl_role_under_beta(call.options.beta);
    const operand *x = call.operands;
    const ptl_gemm gemm = ptl_sparse_gemm(layout, &call, &x[A], &x[B], &x[C]);
    return ptl_run_gemm(device, &gemm, views, call.options.events);
}
