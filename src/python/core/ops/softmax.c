/* Softmax and its gradients, dense or under a layout. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/layout.h"

typedef struct softmax_call {
    PyObject *layouts; /* None for dense rows */
    const sized_layout *layout;
    portile_softmax_options options;
} softmax_call;

static bool prepare(call *self)
{
    softmax_call *rows = self->options;
    if (rows->layouts == Py_None)
        return true;
    rows->layout = find_layout(rows->layouts, self->device, &self->layout_capsule);
    return rows->layout != NULL;
}

static portile_status run(const call *self, portile_device *device, const portile_tensor *views)
{
    const softmax_call *rows = self->options;
    portile_softmax_options options = rows->options;
    options.rel_logits = if_present(&views[1]);
    if (!rows->layout)
        return portile_softmax(device, &views[0], &views[2], &options);
    return portile_blocksparse_softmax(device, rows->layout->handle, &views[0], &views[2],
                                       &options);
}

static portile_status run_backward(const call *self, portile_device *device,
                                   const portile_tensor *views)
{
    const softmax_call *rows = self->options;
    const portile_tensor *d_rel_logits = if_present(&views[3]);
    if (!rows->layout)
        return portile_softmax_backward(device, &views[0], &views[1], &views[2], d_rel_logits,
                                        &rows->options);
    return portile_blocksparse_softmax_backward(device, rows->layout->handle, &views[0], &views[1],
                                                &views[2], d_rel_logits, &rows->options);
}

static bool read_masking(PyObject *masking, portile_softmax_options *options)
{
    PyObject *is_causal, *offset, *zero_masked_rows;
    return PyArg_ParseTuple(masking, "OOO", &is_causal, &offset, &zero_masked_rows) &&
           read_flag(is_causal, "is_causal", &options->is_causal) &&
           read_query_offset(offset, &options->query_offset) &&
           read_flag(zero_masked_rows, "zero_masked_rows", &options->zero_masked_rows);
}

static PyObject *call_softmax(const operation *kind, PyObject *const *args, Py_ssize_t count)
{
    enum { LAYOUTS, SCALE, MASKING, OWN_ARGUMENTS };
    const int common = count_tensors(kind) + 1;
    if (!expect_arguments(count, common + OWN_ARGUMENTS))
        return NULL;
    PyObject *const *own = &args[common];
    softmax_call rows = {.layouts = own[LAYOUTS], .options = PORTILE_SOFTMAX_OPTIONS_INIT};
    if (!read_masking(own[MASKING], &rows.options) ||
        !read_float(own[SCALE], "scale", &rows.options.scale))
        return NULL;
    return call_run(&(call){.kind = kind, .options = &rows}, args);
}

PyObject *py_softmax(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation softmax = {.function = "portile_softmax",
                                      .tensors = {{"a", PTL_READ | PTL_IN_PLACE},
                                                  {"rel_logits", PTL_READ | PTL_OPTIONAL},
                                                  {"out", PTL_WRITTEN | PTL_IN_PLACE}},
                                      .prepare = prepare,
                                      .shape_result = shape_like_input,
                                      .run = run};
    return call_softmax(&softmax, args, count);
}

PyObject *py_softmax_backward(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation backward = {
        .function = "portile_softmax_backward",
        .tensors = {{"out", PTL_READ | PTL_IN_PLACE},
                    {"d_out", PTL_READ | PTL_IN_PLACE},
                    {"d_a", PTL_WRITTEN | PTL_IN_PLACE | PTL_OPTIONAL},
                    {"d_rel_logits", PTL_WRITTEN | PTL_OPTIONAL}},
        .prepare = prepare,
        .run = run_backward};
    return call_softmax(&backward, args, count);
}
