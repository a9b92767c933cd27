#include "result.h"

#include "hooks.h"
#include "src/check/view.h"
#include "tensor.h"

bool broadcast(const operand *inputs, int count, int own_axes, portile_tensor *result)
{
    for (int i = 0; i < count; i++)
        result->rank = Py_MAX(result->rank, inputs[i].view.rank - own_axes);
    for (int axis = 0; axis < result->rank; axis++) {
        const int place = own_axes + result->rank - axis;
        const operand *leader = &inputs[0];
        for (int i = 1; i < count; i++) {
            const int64_t left = length_from_end(&leader->view, place);
            const int64_t right = length_from_end(&inputs[i].view, place);
            if (left == 1) {
                leader = &inputs[i];
            } else if (left != right && right != 1) {
                PyErr_Format(PyExc_ValueError,
                             "%s is %s and %s is %s; the lengths %lld and %lld do not broadcast",
                             leader->name, PTL_SHAPE_OF(&leader->view), inputs[i].name,
                             PTL_SHAPE_OF(&inputs[i].view), (long long)left, (long long)right);
                return false;
            }
        }
        result->shape[axis] = length_from_end(&leader->view, place);
    }
    return true;
}

static PyObject *new_array(const portile_tensor *outline)
{
    PyObject *dtype = PyObject_CallFunction(hooks.numpy_dtype, "i", (int)outline->dtype);
    if (!dtype)
        return NULL;
    npy_intp shape[PORTILE_MAX_RANK];
    for (int axis = 0; axis < outline->rank; axis++)
        shape[axis] = outline->shape[axis];
    PyObject *array = PyArray_Empty(outline->rank, shape, (PyArray_Descr *)dtype, 0);
    if (!array && PyErr_ExceptionMatches(PyExc_MemoryError)) {
        PyErr_Clear();
        raise_error(PORTILE_OUT_OF_MEMORY, "no host memory for the result");
    }
    return array;
}

PyObject *result_new(const operand *inputs, int count, PyObject *device,
                     const portile_tensor *outline)
{
    for (int i = 0; i < count; i++) {
        if (inputs[i].device && !(inputs[i].role & IS_STATE))
            return tensor_new(device, outline, NULL);
    }
    for (int i = 0; i < count; i++) {
        if (!inputs[i].exported || inputs[i].role & IS_STATE)
            continue;
        PyObject *result =
            PyObject_CallFunction(hooks.new_result, "ONi", inputs[i].given,
                                  tuple_of(outline->rank, outline->shape), (int)outline->dtype);
        if (result != Py_None)
            return result;
        Py_DECREF(result);
    }
    return new_array(outline);
}
