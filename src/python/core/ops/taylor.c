/* Taylor attention and its gradients. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/result.h"

enum { Q, K, V, KEY_MASK, STATE, OUT, DEVICE };
enum { D_OUT = OUT, D_Q, D_K, D_V, BACKWARD_DEVICE };
enum { SCALE, IS_CAUSAL, OPTIONS }; /* after the device */

static bool check_types(call *self)
{
    return require_dtype(&self->operands[KEY_MASK], PORTILE_BOOL) &&
           require_dtype(&self->operands[STATE], PORTILE_F32);
}

/* The mask adds no batch axes, so one that was shaped for (..., M, N) is refused. */
static bool shape_attention(const call *self, portile_tensor *result)
{
    const operand *x = self->operands;
    const operand batched[] = {x[Q], x[K], x[V], x[STATE]};
    if (!broadcast(batched, Py_ARRAY_LENGTH(batched), 2, result))
        return false;
    result->shape[result->rank++] = length_from_end(&x[Q].view, 2);
    result->shape[result->rank++] = length_from_end(&x[V].view, 1);
    return true;
}

static portile_taylor_attention_options with_tensors(const call *self, const portile_tensor *x)
{
    portile_taylor_attention_options options = *(portile_taylor_attention_options *)self->options;
    options.key_mask = if_present(&x[KEY_MASK]);
    options.state = if_present(&x[STATE]);
    return options;
}

static portile_status run(const call *self, portile_device *device, const portile_tensor *x)
{
    const portile_taylor_attention_options options = with_tensors(self, x);
    return portile_taylor_attention(device, &x[Q], &x[K], &x[V], &x[OUT], &options);
}

static portile_status run_backward(const call *self, portile_device *device,
                                   const portile_tensor *x)
{
    const portile_taylor_attention_options options = with_tensors(self, x);
    return portile_taylor_attention_backward(device, &x[Q], &x[K], &x[V], &x[D_OUT], &x[D_Q],
                                             &x[D_K], &x[D_V], &options);
}

static bool read_options(PyObject *const *args, portile_taylor_attention_options *options)
{
    return (args[SCALE] == Py_None || read_float(args[SCALE], "scale", &options->scale)) &&
           read_flag(args[IS_CAUSAL], "causal", &options->is_causal);
}

PyObject *py_taylor_attention(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation attention = {
        .function = "portile_taylor_attention",
        .tensors = {{"q", PTL_READ},
                    {"k", PTL_READ | SAME_TYPE},
                    {"v", PTL_READ | SAME_TYPE},
                    {"key_mask", PTL_READ | PTL_OPTIONAL | PTL_ANY_TYPE},
                    {"state", PTL_READ | PTL_WRITTEN | PTL_OPTIONAL | IS_STATE},
                    {"out", PTL_WRITTEN}},
        .prepare = check_types,
        .shape_result = shape_attention,
        .run = run};
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    if (!expect_arguments(count, DEVICE + 1 + OPTIONS) ||
        !read_options(&args[DEVICE + 1], &options))
        return NULL;
    PyObject *result = call_run(&(call){.kind = &attention, .options = &options}, args);
    if (result)
        Py_SETREF(result, Py_NewRef(PyTuple_GET_ITEM(result, OUT - STATE)));
    return result;
}

PyObject *py_taylor_attention_backward(PyObject *Py_UNUSED(module), PyObject *const *args,
                                       Py_ssize_t count)
{
    static const operation backward = {
        .function = "portile_taylor_attention_backward",
        .tensors = {{"q", PTL_READ},
                    {"k", PTL_READ | SAME_TYPE},
                    {"v", PTL_READ | SAME_TYPE},
                    {"key_mask", PTL_READ | PTL_OPTIONAL | PTL_ANY_TYPE},
                    {"state", PTL_READ | PTL_OPTIONAL | IS_STATE},
                    {"d_out", PTL_READ | SAME_TYPE},
                    {"d_q", PTL_WRITTEN | PTL_OPTIONAL},
                    {"d_k", PTL_WRITTEN | PTL_OPTIONAL},
                    {"d_v", PTL_WRITTEN | PTL_OPTIONAL}},
        .prepare = check_types,
        .run = run_backward};
    portile_taylor_attention_options options = PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT;
    if (!expect_arguments(count, BACKWARD_DEVICE + 1 + OPTIONS) ||
        !read_options(&args[BACKWARD_DEVICE + 1], &options))
        return NULL;
    return call_run(&(call){.kind = &backward, .options = &options}, args);
}
