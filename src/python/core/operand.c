#include "operand.h"

#include "devices.h"
#include "dlpack.h"
#include "hooks.h"
#include "tensor.h"

bool operand_set_rank(operand *self, int rank)
{
    if (rank < 0 || rank > PORTILE_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%s has %d axes; at most %d are allowed", self->name, rank,
                     PORTILE_MAX_RANK);
        return false;
    }
    self->view.rank = rank;
    return true;
}

static bool read_array_dtype(operand *self, PyArrayObject *array)
{
    switch (PyArray_TYPE(array)) {
    case NPY_FLOAT:
        self->view.dtype = PORTILE_F32;
        return true;
    case NPY_HALF:
        self->view.dtype = PORTILE_F16;
        return true;
    default:
        return read_dtype((PyObject *)PyArray_DESCR(array), self->name, &self->view.dtype);
    }
}

static bool is_usable_in_place(PyArrayObject *array, int size)
{
    uintptr_t address_bits = (uintptr_t)PyArray_DATA(array);
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        if (PyArray_DIM(array, axis) > 1)
            address_bits |= (uintptr_t)PyArray_STRIDE(array, axis);
    }
    return PyArray_ISNOTSWAPPED(array) && address_bits % (unsigned)size == 0;
}

static bool copy_to_native(operand *self, PyArrayObject *array)
{
    /* The library sees only the copy, in which each element has its own place. */
    for (int axis = 0; self->is_output && axis < PyArray_NDIM(array); axis++) {
        if (PyArray_STRIDE(array, axis) == 0 && PyArray_DIM(array, axis) > 1 &&
            PyArray_SIZE(array) > 0) {
            PyErr_Format(PyExc_ValueError, "%s overlaps itself: axis %d has stride 0", self->name,
                         axis);
            return false;
        }
    }
    PyArray_Descr *native = PyArray_DescrNewByteorder(PyArray_DESCR(array), NPY_NATIVE);
    if (native)
        self->copy = (PyArrayObject *)PyArray_FromArray(array, native, NPY_ARRAY_ENSURECOPY);
    return self->copy != NULL;
}

static bool describe_array(operand *self, PyArrayObject *array)
{
    if (!read_array_dtype(self, array) || !operand_set_rank(self, PyArray_NDIM(array)))
        return false;
    if (self->is_output && PyArray_FailUnlessWriteable(array, self->name) < 0)
        return false;
    const int size = portile_dtype_size(self->view.dtype);
    if (!is_usable_in_place(array, size)) {
        if (!copy_to_native(self, array))
            return false;
        array = self->copy;
    }
    self->first = PyArray_DATA(array);
    for (int axis = 0; axis < self->view.rank; axis++) {
        self->view.shape[axis] = PyArray_DIM(array, axis);
        self->view.strides[axis] = PyArray_STRIDE(array, axis) / size;
    }
    return true;
}

/* The buffer reaches from the view's lowest element to its highest. */
static bool wrap_host_memory(operand *self)
{
    portile_device *host = host_device();
    if (!host)
        return false;
    portile_tensor *view = &self->view;
    int64_t lowest = 0;
    int64_t highest = 0;
    bool overflows = false;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] <= 0)
            return succeeded(portile_buffer_wrap(host, NULL, 0, &view->buffer));
        int64_t reach = 0;
        overflows |= __builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach);
        int64_t *end = reach < 0 ? &lowest : &highest;
        overflows |= __builtin_add_overflow(*end, reach, end);
    }
    const int64_t farthest = INT64_MAX / 16;
    if (overflows || lowest < -farthest || highest > farthest || !self->first) {
        PyErr_Format(PyExc_ValueError, "%s's elements are not in addressable memory", self->name);
        return false;
    }
    const int size = portile_dtype_size(view->dtype);
    view->offset = -lowest;
    return succeeded(portile_buffer_wrap(host, self->first + lowest * size,
                                         (highest - lowest + 1) * size, &view->buffer));
}

bool operand_open(operand *self, PyObject *given, const char *name, bool is_output)
{
    *self = (operand){.name = name, .is_output = is_output, .given = given};
    if (PyArray_CheckExact(given))
        return describe_array(self, (PyArrayObject *)given) && wrap_host_memory(self);
    if (PyObject_TypeCheck(given, &tensor_base_type)) {
        self->device = ((tensor_object *)given)->device;
        self->view = ((tensor_object *)given)->view;
        return true;
    }
    self->exported = PyObject_CallFunction(hooks.export_array, "OsO", given, name,
                                           is_output ? Py_True : Py_False);
    if (!self->exported)
        return false;
    const bool described = PyArray_Check(self->exported)
                               ? describe_array(self, (PyArrayObject *)self->exported)
                               : dlpack_describe(self, self->exported);
    return described && wrap_host_memory(self);
}

bool operand_commit(operand *self)
{
    if (self->copy) {
        PyObject *array = self->exported ? self->exported : self->given;
        return PyArray_CopyInto((PyArrayObject *)array, self->copy) == 0;
    }
    if (!self->exported)
        return true;
    PyObject *none = PyObject_CallOneArg(hooks.mark_written, self->given);
    Py_XDECREF(none);
    return none != NULL;
}

void operand_close(operand *self)
{
    if (!self->device)
        portile_buffer_release(self->view.buffer);
    Py_XDECREF(self->copy);
    if (!self->exported)
        return;
    /* A producer's destructor may run Python code, which must not meet a pending exception. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_DECREF(self->exported);
    PyErr_Restore(type, value, traceback);
}
