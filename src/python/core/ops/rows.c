/* The operations on whole rows: the norms, rotary and take. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/tensor.h"

enum {
    INPUT = PTL_READ | PTL_IN_PLACE,
    PARAMETER = PTL_READ | PTL_OPTIONAL,
    OUTPUT = PTL_WRITTEN | PTL_IN_PLACE
};

static portile_status run_rms_norm(const call *self, portile_device *device,
                                   const portile_tensor *x)
{
    return portile_rms_norm(device, &x[0], if_present(&x[1]), &x[2], self->options);
}

static portile_status run_layer_norm(const call *self, portile_device *device,
                                     const portile_tensor *x)
{
    return portile_layer_norm(device, &x[0], if_present(&x[1]), if_present(&x[2]), &x[3],
                              self->options);
}

static PyObject *call_norm(const operation *kind, PyObject *const *args, Py_ssize_t count)
{
    const int eps = count_tensors(kind) + 1;
    portile_norm_options options = PORTILE_RMS_NORM_OPTIONS_INIT;
    if (!expect_arguments(count, eps + 1) || !read_float(args[eps], "eps", &options.eps))
        return NULL;
    return call_run(&(call){.kind = kind, .options = &options}, args);
}

PyObject *py_rms_norm(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation rms_norm = {
        .function = "portile_rms_norm",
        .tensors = {{"x", INPUT}, {"weight", PARAMETER}, {"out", OUTPUT}},
        .shape_result = shape_like_input,
        .run = run_rms_norm};
    return call_norm(&rms_norm, args, count);
}

PyObject *py_layer_norm(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation layer_norm = {
        .function = "portile_layer_norm",
        .tensors = {{"x", INPUT}, {"weight", PARAMETER}, {"bias", PARAMETER}, {"out", OUTPUT}},
        .shape_result = shape_like_input,
        .run = run_layer_norm};
    return call_norm(&layer_norm, args, count);
}

static portile_status run_rotary(const call *self, portile_device *device, const portile_tensor *x)
{
    return portile_rotary(device, &x[0], &x[1], &x[2], &x[3], self->options);
}

PyObject *py_rotary(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    enum { INTERLEAVED = 5, ARGUMENTS };
    static const operation rotary = {
        .function = "portile_rotary",
        .tensors = {{"x", INPUT}, {"cos", PTL_READ}, {"sin", PTL_READ}, {"out", OUTPUT}},
        .shape_result = shape_like_input,
        .run = run_rotary};
    portile_rotary_options options = PORTILE_ROTARY_OPTIONS_INIT;
    if (!expect_arguments(count, ARGUMENTS) ||
        !read_flag(args[INTERLEAVED], "interleaved", &options.is_interleaved))
        return NULL;
    return call_run(&(call){.kind = &rotary, .options = &options}, args);
}

static bool shape_taken(const call *self, portile_tensor *result)
{
    const portile_tensor *table = &self->operands[0].view, *indices = &self->operands[1].view;
    const int row_axes = Py_MAX(table->rank - 1, 0);
    if (!set_rank(result, "the result", indices->rank + row_axes))
        return false;
    for (int axis = 0; axis < result->rank; axis++)
        result->shape[axis] =
            axis < indices->rank ? indices->shape[axis] : table->shape[axis - indices->rank + 1];
    return true;
}

static portile_status run_take(const call *Py_UNUSED(self), portile_device *device,
                               const portile_tensor *x)
{
    return portile_take(device, &x[0], &x[1], &x[2], NULL);
}

PyObject *py_take(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation take = {.function = "portile_take",
                                   .tensors = {{"table", PTL_READ},
                                               {"indices", PTL_READ | PTL_TABLE},
                                               {"out", PTL_WRITTEN | SAME_TYPE}},
                                   .shape_result = shape_taken,
                                   .run = run_take};
    return expect_arguments(count, 4) ? call_run(&(call){.kind = &take}, args) : NULL;
}
