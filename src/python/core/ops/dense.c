/* add, copy, matmul, and k_cross_mm with its gradients. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/result.h"

static bool shape_sum(const call *self, portile_tensor *result)
{
    return broadcast(self->operands, self->input_count, 0, result);
}

static portile_status run_add(const call *Py_UNUSED(self), portile_device *device,
                              const portile_tensor *views)
{
    return portile_add(device, &views[0], &views[1], &views[2], NULL);
}

PyObject *py_add(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation add = {.function = "portile_add",
                                  .tensors = {{"a", PTL_READ | PTL_IN_PLACE},
                                              {"b", PTL_READ | PTL_IN_PLACE | SAME_TYPE},
                                              {"out", PTL_WRITTEN | PTL_IN_PLACE | SAME_TYPE}},
                                  .shape_result = shape_sum,
                                  .run = run_add};
    return expect_arguments(count, 4) ? call_run(&(call){.kind = &add}, args) : NULL;
}

static bool check_conversion(call *self)
{
    const int32_t from = self->operands[0].view.dtype;
    const int32_t to = self->result_dtype ? self->result_dtype : self->operands[1].view.dtype;
    if (from == to || (ptl_dtype_is_float(from) && ptl_dtype_is_float(to)))
        return true;
    PyErr_Format(PyExc_TypeError,
                 "Portile converts only among float types, not %s to %s; convert on the host, "
                 "with NumPy's .astype() or PyTorch's .to()",
                 ptl_dtypes[from].python_name, ptl_dtypes[to].python_name);
    return false;
}

static portile_status run_copy(const call *Py_UNUSED(self), portile_device *device,
                               const portile_tensor *views)
{
    return portile_copy(device, &views[0], &views[1], NULL);
}

PyObject *py_copy(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation copy = {
        .function = "portile_copy",
        .tensors = {{"x", PTL_READ | PTL_ANY_TYPE}, {"out", PTL_WRITTEN | PTL_ANY_TYPE}},
        .prepare = check_conversion,
        .shape_result = shape_like_input,
        .run = run_copy};
    call request = {.kind = &copy};
    if (!expect_arguments(count, 4) ||
        (args[1] == Py_None && !read_dtype(args[3], "dtype", PTL_ANY_TYPE, &request.result_dtype)))
        return NULL;
    return call_run(&request, args);
}

static bool shape_product(const call *self, portile_tensor *result)
{
    const portile_tensor *a = &self->operands[0].view;
    const portile_tensor *b = &self->operands[1].view;
    if (length_from_end(a, 1) != length_from_end(b, b->rank > 1 ? 2 : 1))
        return true;
    if (!broadcast(self->operands, self->input_count, 2, result))
        return false;
    if (a->rank > 1)
        result->shape[result->rank++] = length_from_end(a, 2);
    if (b->rank > 1)
        result->shape[result->rank++] = length_from_end(b, 1);
    return true;
}

static portile_status run_matmul(const call *self, portile_device *device,
                                 const portile_tensor *views)
{
    return portile_matmul(device, &views[0], &views[1], &views[2], self->options);
}

PyObject *py_matmul(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { ALPHA = 4, BETA, OUT_DTYPE, PRECISION, ARGUMENTS };
    static const operation matmul = {
        .function = "portile_matmul",
        .tensors = {{"a", PTL_READ}, {"b", PTL_READ | SAME_TYPE}, {"out", PTL_WRITTEN}},
        .shape_result = shape_product,
        .run = run_matmul};
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    call request = {.kind = &matmul, .options = &options};
    if (!expect_arguments(count, ARGUMENTS) || !read_float(args[ALPHA], "alpha", &options.alpha) ||
        !read_float(args[BETA], "beta", &options.beta) ||
        !read_precision(args[PRECISION], &options.precision) ||
        !read_optional_dtype(args[OUT_DTYPE], "out_dtype", &request.result_dtype))
        return NULL;
    request.reads_output = options.beta != 0;
    return call_run(&request, args);
}

static bool shape_pair_sums(const call *self, portile_tensor *result)
{
    const portile_tensor *k = &self->operands[0].view;
    const portile_tensor *v = &self->operands[1].view;
    if (!broadcast(self->operands, self->input_count, 2, result))
        return false;
    const int64_t d = length_from_end(k, 1);
    const bool fits = k->rank > 1 && v->rank > 1 && d <= INT32_MAX &&
                      length_from_end(k, 2) == length_from_end(v, 2);
    result->shape[result->rank++] = fits ? d * (d - 1) / 2 : 0;
    result->shape[result->rank++] = length_from_end(v, 1);
    return true;
}

static portile_status run_k_cross_mm(const call *self, portile_device *device,
                                     const portile_tensor *views)
{
    return portile_k_cross_mm(device, &views[0], &views[1], &views[2], self->options);
}

PyObject *py_k_cross_mm(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { BETA = 4, PRECISION, ARGUMENTS };
    static const operation k_cross_mm = {
        .function = "portile_k_cross_mm",
        .tensors = {{"k", PTL_READ}, {"v", PTL_READ | SAME_TYPE}, {"out", PTL_WRITTEN}},
        .shape_result = shape_pair_sums,
        .run = run_k_cross_mm};
    portile_k_cross_mm_options options = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    if (!expect_arguments(count, ARGUMENTS) || !read_float(args[BETA], "beta", &options.beta) ||
        !read_precision(args[PRECISION], &options.precision))
        return NULL;
    call request = {.kind = &k_cross_mm,
                    .options = &options,
                    .result_dtype = PORTILE_F32,
                    .reads_output = options.beta != 0};
    return call_run(&request, args);
}

static bool check_d_out(call *self)
{
    return require_dtype(&self->operands[2], PORTILE_F32);
}

static portile_status run_k_cross_mm_backward(const call *self, portile_device *device,
                                              const portile_tensor *views)
{
    return portile_k_cross_mm_backward(device, &views[0], &views[1], &views[2],
                                       if_present(&views[3]), if_present(&views[4]), self->options);
}

PyObject *py_k_cross_mm_backward(PyObject *Py_UNUSED(module), PyObject *const *args,
                                 Py_ssize_t count)
{
    enum { PRECISION = 6, ARGUMENTS };
    static const operation backward = {.function = "portile_k_cross_mm_backward",
                                       .tensors = {{"k", PTL_READ},
                                                   {"v", PTL_READ | SAME_TYPE},
                                                   {"d_out", PTL_READ},
                                                   {"d_k", PTL_WRITTEN | PTL_OPTIONAL},
                                                   {"d_v", PTL_WRITTEN | PTL_OPTIONAL}},
                                       .prepare = check_d_out,
                                       .run = run_k_cross_mm_backward};
    portile_k_cross_mm_options options = PORTILE_K_CROSS_MM_OPTIONS_INIT;
    if (!expect_arguments(count, ARGUMENTS) || !read_precision(args[PRECISION], &options.precision))
        return NULL;
    return call_run(&(call){.kind = &backward, .options = &options}, args);
}
