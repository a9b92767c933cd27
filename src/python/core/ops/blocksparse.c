/* Block-sparse matmul and its gradients. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/layout.h"

enum { AXIS_Z, AXIS_HEAD, AXIS_ROW, AXIS_COL, RANK };

typedef struct sparse_product {
    PyObject *layouts;
    const sized_layout *layout;
    int mode;
    portile_blocksparse_matmul_options options;
} sparse_product;

static bool prepare(call *self)
{
    sparse_product *product = self->options;
    product->layout = find_layout(product->layouts, self->device, &self->layout_capsule);
    return product->layout != NULL;
}

static int64_t heads_in(const sized_layout *layout, const portile_tensor *input, bool is_sparse)
{
    const int64_t nnz = portile_layout_nnz(layout->handle);
    if (!is_sparse)
        return input->shape[AXIS_HEAD];
    return nnz > 0 ? input->shape[AXIS_HEAD] / nnz : 0;
}

static int64_t stored_length(const sized_layout *layout, const portile_tensor *input,
                             bool is_sparse, bool of_columns)
{
    if (is_sparse)
        return of_columns ? layout->cols : layout->rows;
    return input->shape[of_columns ? AXIS_COL : AXIS_ROW];
}

static bool shape_result(const call *self, portile_tensor *result)
{
    const sparse_product *product = self->options;
    const sized_layout *layout = product->layout;
    const portile_tensor *a = &self->operands[0].view;
    const portile_tensor *b = &self->operands[1].view;
    result->rank = RANK;
    if (a->rank != RANK || b->rank != RANK)
        return true;

    const bool a_is_sparse = product->mode == PORTILE_DSD;
    const bool b_is_sparse = product->mode == PORTILE_DDS;
    int64_t *shape = result->shape;
    shape[AXIS_Z] = a->shape[AXIS_Z] == 1 ? b->shape[AXIS_Z] : a->shape[AXIS_Z];
    /* A layout of one head serves as many as the inputs have. */
    const int64_t input_heads =
        Py_MAX(heads_in(layout, a, a_is_sparse), heads_in(layout, b, b_is_sparse));
    if (product->mode == PORTILE_SDD) {
        if (__builtin_mul_overflow(portile_layout_nnz(layout->handle),
                                   layout->heads == 1 ? input_heads : 1, &shape[AXIS_HEAD]))
            shape[AXIS_HEAD] = 0;
        shape[AXIS_ROW] = shape[AXIS_COL] = layout->block;
        return true;
    }
    const portile_blocksparse_matmul_options *options = &product->options;
    const int64_t m = stored_length(layout, a, a_is_sparse, options->trans_a);
    const int64_t n = stored_length(layout, b, b_is_sparse, !options->trans_b);
    shape[AXIS_HEAD] = layout->heads == 1 ? input_heads : layout->heads;
    shape[AXIS_ROW] = options->trans_c ? n : m;
    shape[AXIS_COL] = options->trans_c ? m : n;
    return true;
}

static portile_status run(const call *self, portile_device *device, const portile_tensor *views)
{
    const sparse_product *product = self->options;
    return portile_blocksparse_matmul(device, product->layout->handle,
                                      (portile_blocksparse_mode)product->mode, &views[0], &views[1],
                                      &views[2], &product->options);
}

static portile_status run_backward(const call *self, portile_device *device,
                                   const portile_tensor *views)
{
    const sparse_product *product = self->options;
    return portile_blocksparse_matmul_backward(
        device, product->layout->handle, (portile_blocksparse_mode)product->mode, &views[0],
        &views[1], &views[2], if_present(&views[3]), if_present(&views[4]), &product->options);
}

static PyObject *call_product(const operation *kind, PyObject *const *args, Py_ssize_t count)
{
    enum { PRODUCT, ALPHA, BETA, OUT_DTYPE, PRECISION, OWN_ARGUMENTS };
    const int common = count_tensors(kind) + 1;
    if (!expect_arguments(count, common + OWN_ARGUMENTS))
        return NULL;
    PyObject *const *own = &args[common];
    sparse_product product = {.options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT};
    portile_blocksparse_matmul_options *options = &product.options;
    call request = {.kind = kind, .options = &product};
    if (!PyArg_ParseTuple(own[PRODUCT], "Oippp", &product.layouts, &product.mode, &options->trans_a,
                          &options->trans_b, &options->trans_c) ||
        !read_float(own[ALPHA], "alpha", &options->alpha) ||
        !read_float(own[BETA], "beta", &options->beta) ||
        !read_optional_dtype(own[OUT_DTYPE], "out_dtype", &request.result_dtype) ||
        !read_precision(own[PRECISION], &options->precision))
        return NULL;
    request.reads_output = options->beta != 0;
    return call_run(&request, args);
}

PyObject *py_blocksparse_matmul(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count)
{
    static const operation matmul = {
        .function = "portile_blocksparse_matmul",
        .tensors = {{"a", PTL_READ}, {"b", PTL_READ | SAME_TYPE}, {"out", PTL_WRITTEN}},
        .prepare = prepare,
        .shape_result = shape_result,
        .run = run};
    return call_product(&matmul, args, count);
}

PyObject *py_blocksparse_matmul_backward(PyObject *Py_UNUSED(module), PyObject *const *args,
                                         Py_ssize_t count)
{
    static const operation backward = {.function = "portile_blocksparse_matmul_backward",
                                       .tensors = {{"a", PTL_READ},
                                                   {"b", PTL_READ | SAME_TYPE},
                                                   {"d_out", PTL_READ | SAME_TYPE},
                                                   {"d_a", PTL_WRITTEN | PTL_OPTIONAL},
                                                   {"d_b", PTL_WRITTEN | PTL_OPTIONAL}},
                                       .prepare = prepare,
                                       .run = run_backward};
    return call_product(&backward, args, count);
}
