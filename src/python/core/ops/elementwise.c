/* add, mul and copy. */
#include "src/python/core/call.h"
#include "src/python/core/functions.h"
#include "src/python/core/hooks.h"
#include "src/python/core/result.h"
#include "src/python/core/tensor.h"

#include <numpy/arrayscalars.h>

enum { A, B, OUT, DEVICE, ARGUMENTS };
enum { INPUT = PTL_READ | PTL_IN_PLACE, OUTPUT = PTL_WRITTEN | PTL_IN_PLACE | SAME_TYPE };

typedef struct arithmetic {
    bool is_mul;
    float number;
} arithmetic;

static bool shape_broadcast(const call *self, portile_tensor *result)
{
    return broadcast(self->operands, self->input_count, 0, result);
}

static portile_status run_on_arrays(const call *self, portile_device *device,
                                    const portile_tensor *views)
{
    const arithmetic *own = self->options;
    return (own->is_mul ? portile_mul : portile_add)(device, &views[A], &views[B], &views[OUT],
                                                     NULL);
}

static portile_status run_with_number(const call *self, portile_device *device,
                                      const portile_tensor *views)
{
    const arithmetic *own = self->options;
    return (own->is_mul ? portile_mul_number : portile_add_number)(device, &views[0], own->number,
                                                                   &views[1], NULL);
}

/* NumPy's float scalars also serve as arrays, so beside another number they are the array. */
static int likeness_to_a_number(PyObject *x)
{
    if (PyFloat_Check(x) || PyLong_Check(x) || PyArray_IsScalar(x, Integer))
        return 2;
    return PyArray_IsScalar(x, Floating);
}

static PyObject *call_arithmetic(bool is_mul, PyObject *const *args, Py_ssize_t count)
{
    static const operation on_arrays = {
        .function = "portile_add",
        .tensors = {{"a", INPUT}, {"b", INPUT | SAME_TYPE}, {"out", OUTPUT}},
        .shape_result = shape_broadcast,
        .run = run_on_arrays};
    static const operation with_number[] = {[A] = {.function = "portile_add",
                                                   .tensors = {{"b", INPUT}, {"out", OUTPUT}},
                                                   .shape_result = shape_like_input,
                                                   .run = run_with_number},
                                            [B] = {.function = "portile_add",
                                                   .tensors = {{"a", INPUT}, {"out", OUTPUT}},
                                                   .shape_result = shape_like_input,
                                                   .run = run_with_number}};
    if (!expect_arguments(count, ARGUMENTS))
        return NULL;
    arithmetic own = {.is_mul = is_mul};
    const int of_a = likeness_to_a_number(args[A]), of_b = likeness_to_a_number(args[B]);
    if (!of_a && !of_b)
        return call_run(&(call){.kind = &on_arrays, .options = &own}, args);

    const int number = of_a > of_b ? A : B;
    PyObject *const arguments[] = {args[number == A ? B : A], args[OUT], args[DEVICE]};
    if (!read_float(args[number], on_arrays.tensors[number].name, &own.number))
        return NULL;
    return call_run(&(call){.kind = &with_number[number], .options = &own}, arguments);
}

PyObject *py_add(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return call_arithmetic(false, args, count);
}

PyObject *py_mul(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return call_arithmetic(true, args, count);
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

static bool is_same_view(PyObject *x, PyObject *out)
{
    if (!PyObject_TypeCheck(x, &tensor_base_type) || !PyObject_TypeCheck(out, &tensor_base_type))
        return false;
    const portile_tensor *a = view_of(x), *b = view_of(out);
    const size_t bytes = sizeof(int64_t) * (size_t)a->rank;
    return a->buffer == b->buffer && a->offset == b->offset && a->rank == b->rank &&
           memcmp(a->shape, b->shape, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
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
    /* `x[key] += y` ends by assigning the view to itself. */
    return is_same_view(args[0], args[1]) ? Py_NewRef(args[1]) : call_run(&request, args);
}
