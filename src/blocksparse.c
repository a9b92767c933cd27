/* Block-sparse matmul: from Triton's modes and flags to a product. */
#include "operation.h"
#include "options.h"

#include <inttypes.h>

enum { A, B, C, OPERANDS };
enum { AXIS_Z, AXIS_HEAD, AXIS_ROW, AXIS_COL, RANK };

typedef struct operand {
    ptl_view view;
    bool sparse, transposed;
    int64_t rows, cols; /* as the product sees it */
} operand;

static const char *const names[OPERANDS] = {"a", "b", "c"};

static int64_t dense_heads(const operand *operands)
{
    int64_t heads = 0;
    for (int i = A; i < OPERANDS; i++) {
        if (!operands[i].sparse)
            heads = ptl_max(heads, operands[i].view.shape[AXIS_HEAD]);
    }
    return heads;
}

/* A layout of several heads fixes their number. With one head, the result tells it. */
static int64_t count_heads(const portile_layout *layout, const operand *operands)
{
    const ptl_pattern *pattern = &layout->by_row;
    if (pattern->heads != 1)
        return pattern->heads;
    const int64_t length = operands[C].view.shape[AXIS_HEAD];
    if (!operands[C].sparse)
        return length;
    const int64_t heads = dense_heads(operands);
    const bool fits = pattern->count > 0 && length > 0 && length % pattern->count == 0 &&
                      heads > 0 && length / pattern->count % heads == 0;
    return fits ? length / pattern->count : heads;
}

static portile_status check_sparse_shape(const portile_layout *layout, const ptl_view *view,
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

static portile_status check_batch(const operand *x, bool is_result, int64_t z, int64_t heads)
{
    const int64_t own_z = x->view.shape[AXIS_Z];
    const int64_t own_heads = x->view.shape[AXIS_HEAD];
    if (own_z != z && own_z != 1)
        return ptl_fail(PORTILE_INVALID, "%s is %s; its Z must be 1 or c's %" PRId64, x->view.name,
                        PTL_SHAPE_OF(&x->view), z);
    if (x->sparse || own_heads == heads || (!is_result && own_heads > 0 && heads % own_heads == 0))
        return PORTILE_OK;
    return ptl_fail(PORTILE_INVALID,
                    "%s is %s; its %" PRId64 " heads must %s the product's %" PRId64, x->view.name,
                    PTL_SHAPE_OF(&x->view), own_heads, is_result ? "match" : "divide", heads);
}

static void measure(const portile_layout *layout, operand *x)
{
    const int block = layout->by_row.block;
    const int64_t rows = x->sparse ? layout->by_row.lines * block : x->view.shape[AXIS_ROW];
    const int64_t cols = x->sparse ? layout->by_col.lines * block : x->view.shape[AXIS_COL];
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
                        "c is (%" PRId64 ", %" PRId64 ")%s, but the product of a and b is (%" PRId64
                        ", %" PRId64 ")",
                        c->rows, c->cols, how_measured(c), a->rows, b->cols);
    return PORTILE_OK;
}

static ptl_matrix describe_matrix(portile_layout *layout, const operand *x, int64_t heads)
{
    const ptl_view *view = &x->view;
    ptl_matrix matrix = ptl_matrix_of(view);
    matrix.batch_strides[AXIS_Z] = view->strides[AXIS_Z];
    if (x->sparse) {
        matrix.kind = PTL_BLOCKS;
        matrix.by_row = &layout->by_row;
        matrix.by_col = &layout->by_col;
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

static portile_status check_operands(const portile_device *device, const portile_layout *layout,
                                     const portile_tensor *const *tensors, operand *operands,
                                     int64_t *heads)
{
    for (int i = A; i < OPERANDS; i++) {
        PTL_TRY(ptl_check_operand(device, names[i], tensors[i], &operands[i].view));
        if (operands[i].view.rank != RANK)
            return ptl_fail(PORTILE_INVALID, "%s is %s, of rank %d; it must be %s", names[i],
                            PTL_SHAPE_OF(&operands[i].view), operands[i].view.rank,
                            operands[i].sparse ? "(Z, nnz, block, block)" : "(Z, H, rows, cols)");
        measure(layout, &operands[i]);
    }
    if (layout->device != device)
        return ptl_fail(PORTILE_INVALID,
                        "layout is on another device (%s) than the one passed (%s)",
                        layout->device->info.name, device->info.name);
    *heads = count_heads(layout, operands);
    for (int i = A; i < OPERANDS; i++) {
        if (operands[i].sparse)
            PTL_TRY(check_sparse_shape(layout, &operands[i].view, *heads));
        PTL_TRY(check_batch(&operands[i], i == C, operands[C].view.shape[AXIS_Z], *heads));
    }
    return check_matrix_sizes(&operands[A], &operands[B], &operands[C]);
}

portile_status portile_blocksparse_matmul(portile_device *device, const portile_layout *layout,
                                          portile_blocksparse_mode mode, const portile_tensor *a,
                                          const portile_tensor *b, const portile_tensor *c,
                                          const portile_blocksparse_matmul_options *options)
{
    ptl_enter(__func__);
    portile_blocksparse_matmul_options known = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    PTL_TRY(PTL_READ_OPTIONS(options, &known));
    PTL_REQUIRE(layout);
    if (mode != PORTILE_SDD && mode != PORTILE_DSD && mode != PORTILE_DDS)
        return ptl_fail(PORTILE_INVALID,
                        "mode is %d; it must be PORTILE_SDD, PORTILE_DSD or PORTILE_DDS",
                        (int)mode);
    const portile_tensor *const tensors[OPERANDS] = {a, b, c};
    operand operands[OPERANDS] = {
        {.sparse = mode == PORTILE_DSD, .transposed = known.trans_a != 0},
        {.sparse = mode == PORTILE_DDS, .transposed = known.trans_b != 0},
        {.sparse = mode == PORTILE_SDD, .transposed = known.trans_c != 0},
    };
    int64_t heads = 0;
    PTL_TRY(check_operands(device, layout, tensors, operands, &heads));

    /* A layout is immutable to its users, but the back end hangs its own tables on it. */
    portile_layout *shared = (portile_layout *)layout;
    const ptl_view *result = &operands[C].view;
    const ptl_product product = {.m = operands[A].rows,
                                 .n = operands[B].cols,
                                 .k = operands[A].cols,
                                 .batch_rank = 2,
                                 .batch_shape = {result->shape[AXIS_Z], heads},
                                 .batch_count = result->count ? result->shape[AXIS_Z] * heads : 0,
                                 .a = describe_matrix(shared, &operands[A], heads),
                                 .b = describe_matrix(shared, &operands[B], heads),
                                 .c = describe_matrix(shared, &operands[C], heads),
                                 .alpha = known.alpha,
                                 .beta = known.beta,
                                 .precision = known.precision};
    return ptl_run_product(device, &product, &operands[A].view, &operands[B].view, result,
                           known.events);
}
