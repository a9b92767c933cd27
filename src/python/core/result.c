#include "result.h"

#include "hooks.h"
#include "tensor.h"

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
        if (inputs[i].device)
            return tensor_new(device, outline, NULL);
    }
    for (int i = 0; i < count; i++) {
        if (!inputs[i].exported)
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
