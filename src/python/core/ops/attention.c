/* Fused attention and its gradients, dense or under a layout, and the merging of its results. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/layout.h"
#include "src/python/core/result.h"

enum { Q, K, V, MASK, SINKS, KEY_LENGTHS, PAGE_TABLE, QUERY_STARTS, KEY_STARTS, OUT, LSE, DEVICE };
enum { D_OUT = LSE + 1, D_LSE, D_Q, D_K, D_V, BACKWARD_DEVICE };
enum { LAYOUTS, SCALE, IS_CAUSAL, QUERY_OFFSET, WINDOW, SOFTCAP, OPTIONS }; /* after the device */
enum { RANK = 4, TABLE = PTL_READ | PTL_OPTIONAL | PTL_TABLE };

typedef struct attention_call {
    PyObject *layouts; /* None for dense attention */
    const sized_layout *layout;
    portile_attention_options options;
} attention_call;

static bool prepare(call *self)
{
    attention_call *own = self->options;
    if (own->layouts == Py_None)
        return true;
    own->layout = find_layout(own->layouts, self->device, &self->layout_capsule);
    return own->layout != NULL;
}

/* The length of the first batch axis that doesn't broadcast. */
static int64_t count_batch(const operand *x)
{
    if (x[QUERY_STARTS].given)
        return 1;
    const int64_t of_q = x[Q].view.shape[0];
    if (of_q != 1)
        return of_q;
    if (x[PAGE_TABLE].given)
        return length_from_end(&x[PAGE_TABLE].view, 2);
    const int64_t of_k = length_from_end(&x[K].view, RANK);
    return of_k != 1 ? of_k : length_from_end(&x[V].view, RANK);
}

static bool shape_attention(const call *self, portile_tensor *result)
{
    const operand *x = self->operands;
    if (x[Q].view.rank != RANK || x[V].view.rank != RANK)
        return true;
    shape_like_input(self, result);
    result->shape[0] = count_batch(x);
    result->shape[RANK - 1] = length_from_end(&x[V].view, 1);
    return true;
}

static portile_attention_options with_tensors(const attention_call *own, const portile_tensor *x)
{
    portile_attention_options options = own->options;
    options.mask = if_present(&x[MASK]);
    options.sinks = if_present(&x[SINKS]);
    options.key_lengths = if_present(&x[KEY_LENGTHS]);
    options.page_table = if_present(&x[PAGE_TABLE]);
    options.query_starts = if_present(&x[QUERY_STARTS]);
    options.key_starts = if_present(&x[KEY_STARTS]);
    return options;
}

static portile_status run(const call *self, portile_device *device, const portile_tensor *x)
{
    const attention_call *own = self->options;
    const portile_attention_options options = with_tensors(own, x);
    const portile_tensor *lse = if_present(&x[LSE]);
    if (!own->layout)
        return portile_attention(device, &x[Q], &x[K], &x[V], &x[OUT], lse, &options);
    return portile_blocksparse_attention(device, own->layout->handle, &x[Q], &x[K], &x[V], &x[OUT],
                                         lse, &options);
}

static portile_status run_backward(const call *self, portile_device *device,
                                   const portile_tensor *x)
{
    const attention_call *own = self->options;
    const portile_attention_options options = with_tensors(own, x);
    const portile_tensor *d_lse = if_present(&x[D_LSE]);
    const portile_tensor *d_q = if_present(&x[D_Q]);
    const portile_tensor *d_k = if_present(&x[D_K]);
    const portile_tensor *d_v = if_present(&x[D_V]);
    if (!own->layout)
        return portile_attention_backward(device, &x[Q], &x[K], &x[V], &x[OUT], &x[LSE], &x[D_OUT],
                                          d_lse, d_q, d_k, d_v, &options);
    return portile_blocksparse_attention_backward(device, own->layout->handle, &x[Q], &x[K], &x[V],
                                                  &x[OUT], &x[LSE], &x[D_OUT], d_lse, d_q, d_k, d_v,
                                                  &options);
}

static bool check_lse(const operand *lse)
{
    return require_dtype(lse, PORTILE_F32);
}

static bool prepare_backward(call *self)
{
    return check_lse(&self->operands[LSE]) && check_lse(&self->operands[D_LSE]) && prepare(self);
}

static bool read_side(PyObject *side, const char *which, int64_t *value)
{
    if (side == Py_None)
        return true;
    if (!check_option(side, "window"))
        return false;
    if (!PyIndex_Check(side)) {
        PyErr_Format(PyExc_TypeError, "window's %s side is %R; it must be an integer or None",
                     which, side);
        return false;
    }
    *value = PyNumber_AsSsize_t(side, NULL); /* one that is too great sets no limit */
    if (*value < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError,
                     "window's %s side is %R; it must not be negative, and None sets no limit",
                     which, side);
    return !PyErr_Occurred();
}

static bool read_window(PyObject *window, portile_attention_options *options)
{
    if (window == Py_None)
        return true;
    /* A tuple, since reading a side may run code that changes a list. */
    PyObject *sides =
        PyTuple_Check(window) || PyList_Check(window) ? PySequence_Tuple(window) : NULL;
    const bool is_pair = sides && PyTuple_GET_SIZE(sides) == 2;
    if (!is_pair && !PyErr_Occurred())
        PyErr_Format(PyExc_TypeError, "window is %R; it must be a pair (left, right)", window);
    const bool is_read = is_pair &&
                         read_side(PyTuple_GET_ITEM(sides, 0), "left", &options->window_left) &&
                         read_side(PyTuple_GET_ITEM(sides, 1), "right", &options->window_right);
    Py_XDECREF(sides);
    return is_read;
}

static bool read_options(PyObject *const *args, attention_call *own)
{
    *own = (attention_call){.layouts = args[LAYOUTS], .options = PORTILE_ATTENTION_OPTIONS_INIT};
    portile_attention_options *options = &own->options;
    return (args[SCALE] == Py_None || read_float(args[SCALE], "scale", &options->scale)) &&
           read_flag(args[IS_CAUSAL], "is_causal", &options->is_causal) &&
           read_query_offset(args[QUERY_OFFSET], &options->query_offset) &&
           read_window(args[WINDOW], options) &&
           read_float(args[SOFTCAP], "softcap", &options->softcap);
}

#define INPUTS                                                                            \
    {"q", PTL_READ}, {"k", PTL_READ | SAME_TYPE}, {"v", PTL_READ | SAME_TYPE},            \
        {"mask", PTL_READ | PTL_OPTIONAL | PTL_MASK}, {"sinks", PTL_READ | PTL_OPTIONAL}, \
        {"key_lengths", TABLE}, {"page_table", TABLE}, {"query_starts", TABLE},           \
    {                                                                                     \
        "key_starts", TABLE                                                               \
    }

/* In lse's place stands return_lse. */
PyObject *py_attention(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation attention = {
        .function = "portile_attention",
        .tensors = {INPUTS, {"out", PTL_WRITTEN}, {"lse", PTL_WRITTEN | PTL_OPTIONAL}},
        .prepare = prepare,
        .shape_result = shape_attention,
        .run = run};
    attention_call own;
    int32_t returns_lse = 0;
    if (!expect_arguments(count, DEVICE + 1 + OPTIONS) || !read_options(&args[DEVICE + 1], &own) ||
        !read_flag(args[LSE], "return_lse", &returns_lse))
        return NULL;

    PyObject *arguments[DEVICE + 1];
    memcpy((void *)arguments, (const void *)args, sizeof arguments);
    arguments[LSE] = returns_lse ? Py_True : Py_None;
    PyObject *result = call_run(&(call){.kind = &attention, .options = &own}, arguments);
    if (result && !returns_lse)
        Py_SETREF(result, Py_NewRef(PyTuple_GET_ITEM(result, 0)));
    return result;
}

PyObject *py_attention_backward(PyObject *Py_UNUSED(module), PyObject *const *args,
                                Py_ssize_t count)
{
    static const operation backward = {.function = "portile_attention_backward",
                                       .tensors = {INPUTS,
                                                   {"out", PTL_READ},
                                                   {"lse", PTL_READ},
                                                   {"d_out", PTL_READ | SAME_TYPE},
                                                   {"d_lse", PTL_READ | PTL_OPTIONAL},
                                                   {"d_q", PTL_WRITTEN | PTL_OPTIONAL},
                                                   {"d_k", PTL_WRITTEN | PTL_OPTIONAL},
                                                   {"d_v", PTL_WRITTEN | PTL_OPTIONAL}},
                                       .prepare = prepare_backward,
                                       .run = run_backward};
    attention_call own;
    if (!expect_arguments(count, BACKWARD_DEVICE + 1 + OPTIONS) ||
        !read_options(&args[BACKWARD_DEVICE + 1], &own))
        return NULL;
    return call_run(&(call){.kind = &backward, .options = &own}, args);
}

enum { OUT_A, LSE_A, OUT_B, LSE_B, MERGED, MERGED_LSE };

static bool check_lses(call *self)
{
    return check_lse(&self->operands[LSE_A]) && check_lse(&self->operands[LSE_B]);
}

static bool shape_merged(const call *self, portile_tensor *result)
{
    const operand outs[] = {self->operands[OUT_A], self->operands[OUT_B]};
    const int64_t rows = length_from_end(&outs[0].view, 2);
    const int64_t cols = length_from_end(&outs[0].view, 1);
    if (!broadcast(outs, 2, 2, result))
        return false;
    result->shape[result->rank++] = rows;
    result->shape[result->rank++] = cols;
    if (outs[0].view.dtype != outs[1].view.dtype)
        result->dtype = PORTILE_F32;
    return true;
}

static portile_status run_merge(const call *Py_UNUSED(self), portile_device *device,
                                const portile_tensor *x)
{
    return portile_merge_attention(device, &x[OUT_A], &x[LSE_A], &x[OUT_B], &x[LSE_B], &x[MERGED],
                                   &x[MERGED_LSE], NULL);
}

PyObject *py_merge_attention(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    static const operation merge = {.function = "portile_merge_attention",
                                    .tensors = {{"out_a", PTL_READ},
                                                {"lse_a", PTL_READ},
                                                {"out_b", PTL_READ},
                                                {"lse_b", PTL_READ},
                                                {"out", PTL_WRITTEN},
                                                {"lse", PTL_WRITTEN | PTL_OPTIONAL}},
                                    .prepare = check_lses,
                                    .shape_result = shape_merged,
                                    .run = run_merge};
    if (!expect_arguments(count, MERGED + 1))
        return NULL;
    PyObject *const arguments[] = {args[OUT_A], args[LSE_A], args[OUT_B], args[LSE_B],
                                   Py_None,     Py_True,     args[MERGED]};
    return call_run(&(call){.kind = &merge}, arguments);
}
