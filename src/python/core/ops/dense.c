/* matmul, and k_cross_mm with its gradients. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/result.h"

static bool shape_product(const call *self, portile_tensor *result)
{
    const portile_tensor *a = &self->operands[0].view;
    const portile_tensor *b = &self->operands[1].view;
    if (length_from_end(a, 1) != length_from_end(b, b->rank > 1 ? 2 : 1))
        return true;
    if (!broadcast(self->operands, 2, 2, result))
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
    portile_matmul_options *options = self->options;
    options->bias = if_present(&views[2]);
    return portile_matmul(device, &views[0], &views[1], &views[3], options);
}

static bool read_activation(PyObject *name, portile_matmul_options *options)
{
    static const char *const names[] = {[PORTILE_ACTIVATION_RELU] = "relu",
                                        [PORTILE_ACTIVATION_GELU] = "gelu",
                                        [PORTILE_ACTIVATION_GELU_TANH] = "gelu_tanh",
                                        [PORTILE_ACTIVATION_SILU] = "silu"};
    if (name == Py_None)
        return true;
    const bool is_text = PyUnicode_Check(name);
    for (int each = PORTILE_ACTIVATION_RELU; is_text && each <= PORTILE_ACTIVATION_SILU; each++) {
        if (PyUnicode_CompareWithASCIIString(name, names[each]) == 0) {
            options->activation = each;
            return true;
        }
    }
    PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                 "activation is %R; it must be 'relu', 'gelu', 'gelu_tanh', 'silu' or None", name);
    return false;
}

PyObject *py_matmul(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { ALPHA = 5, BETA, OUT_DTYPE, PRECISION, ACTIVATION, ARGUMENTS };
    static const operation matmul = {.function = "portile_matmul",
                                     .tensors = {{"a", PTL_READ},
                                                 {"b", PTL_READ | SAME_TYPE},
                                                 {"bias", PTL_READ | PTL_OPTIONAL},
                                                 {"out", PTL_WRITTEN}},
                                     .shape_result = shape_product,
                                     .run = run_matmul};
    portile_matmul_options options = PORTILE_MATMUL_OPTIONS_INIT;
    call request = {.kind = &matmul, .options = &options};
    if (!expect_arguments(count, ARGUMENTS) || !read_float(args[ALPHA], "alpha", &options.alpha) ||
        !read_float(args[BETA], "beta", &options.beta) ||
        !read_precision(args[PRECISION], &options.precision) ||
        !read_activation(args[ACTIVATION], &options) ||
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
