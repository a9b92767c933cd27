#include "operand.h"

#include "devices.h"
#include "dlpack.h"
#include "hooks.h"
#include "pytorch.h"
#include "tensor.h"

/* The hook knows every type, but the commonest are worth sparing its cost. */
static bool read_array_dtype(operand *self, PyArrayObject *array)
{
    switch (PyArray_TYPE(array)) {
    case NPY_FLOAT:
        self->view.dtype = PORTILE_F32;
        return true;
    case NPY_HALF:
        self->view.dtype = PORTILE_F16;
        return true;
    case NPY_INT32:
        self->view.dtype = PORTILE_I32;
        return true;
    case NPY_BOOL:
        self->view.dtype = PORTILE_BOOL;
        return true;
    default:
        return read_dtype((PyObject *)PyArray_DESCR(array), self->name, self->role,
                          &self->view.dtype);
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

static void point_at(operand *self, PyArrayObject *array)
{
    self->first = PyArray_DATA(array);
    const int size = portile_dtype_size(self->view.dtype);
    for (int axis = 0; axis < self->view.rank; axis++) {
        self->view.shape[axis] = PyArray_DIM(array, axis);
        self->view.strides[axis] = PyArray_STRIDE(array, axis) / size;
    }
}

static bool point_at_copy(operand *self)
{
    PyArrayObject *array = self->original;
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
    if (self->copy)
        point_at(self, self->copy);
    return self->copy != NULL;
}

static bool describe_array(operand *self, PyArrayObject *array)
{
    if (!read_array_dtype(self, array) || !set_rank(&self->view, self->name, PyArray_NDIM(array)))
        return false;
    if (self->is_output && PyArray_FailUnlessWriteable(array, self->name) < 0)
        return false;
    if (is_usable_in_place(array, portile_dtype_size(self->view.dtype))) {
        point_at(self, array);
        return true;
    }
    self->original = (PyArrayObject *)Py_NewRef(array);
    return point_at_copy(self);
}

/* In elements from the first one. An empty view ends before it starts. */
typedef struct extent {
    int64_t lowest, highest;
} extent;

static bool measure(const operand *self, extent *span)
{
    const portile_tensor *view = &self->view;
    *span = (extent){0};
    bool overflows = false;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] <= 0) {
            *span = (extent){.highest = -1};
            return true;
        }
        int64_t reach = 0;
        overflows |= __builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach);
        int64_t *end = reach < 0 ? &span->lowest : &span->highest;
        overflows |= __builtin_add_overflow(*end, reach, end);
    }
    const int64_t farthest = INT64_MAX / 16;
    if (overflows || span->lowest < -farthest || span->highest > farthest || !self->first) {
        PyErr_Format(PyExc_ValueError, "%s's elements are not in addressable memory", self->name);
        return false;
    }
    return true;
}

static bool describe_capsule(operand *self)
{
    if (!dlpack_describe(self->exported, self->name, self->role, &self->view, &self->first))
        return false;
    const portile_tensor *view = &self->view;
    const int size = portile_dtype_size(view->dtype);
    if ((uintptr_t)self->first % (unsigned)size == 0)
        return true;
    extent span;
    if (!measure(self, &span))
        return false;
    if (span.highest < span.lowest)
        return true;

    npy_intp shape[PORTILE_MAX_RANK], strides[PORTILE_MAX_RANK];
    for (int axis = 0; axis < view->rank; axis++) {
        shape[axis] = view->shape[axis];
        strides[axis] = shape[axis] > 1 ? view->strides[axis] * size : 0;
    }
    /* As integers, since NumPy may have no bfloat16. */
    static const int integers[] = {
        [1] = NPY_UINT8, [2] = NPY_UINT16, [4] = NPY_UINT32, [8] = NPY_UINT64};
    self->original = (PyArrayObject *)PyArray_New(&PyArray_Type, view->rank, shape, integers[size],
                                                  strides, self->first, 0,
                                                  self->is_output ? NPY_ARRAY_WRITEABLE : 0, NULL);
    return self->original && point_at_copy(self);
}

/* The buffer reaches from the view's lowest element to its highest. */
static bool wrap_host_memory(operand *self)
{
    portile_device *host = host_device();
    extent span;
    if (!host || !measure(self, &span))
        return false;
    const int size = portile_dtype_size(self->view.dtype);
    const int64_t bytes = (span.highest - span.lowest + 1) * size;
    char *start = bytes > 0 ? self->first + span.lowest * size : NULL;
    self->view.offset = -span.lowest;
    return succeeded(portile_buffer_wrap(host, start, bytes, &self->view.buffer));
}

/* A NumPy array or a DLPack capsule. A table that isn't i32 is converted. */
static PyObject *export(const operand *self)
{
    const bool is_table = self->role & PTL_TABLE;
    PyObject *capsule = export_if_plain(self->given);
    if (capsule && (!is_table || dlpack_holds_i32(capsule)))
        return capsule;
    Py_XDECREF(capsule);
    if (is_table)
        return PyObject_CallFunction(hooks.export_table, "Os", self->given, self->name);
    return PyObject_CallFunction(hooks.export_array, "OsO", self->given, self->name,
                                 self->is_output ? Py_True : Py_False);
}

static bool describe(operand *self)
{
    PyObject *given = self->given;
    if (PyArray_CheckExact(given) &&
        (!(self->role & PTL_TABLE) || PyArray_TYPE((PyArrayObject *)given) == NPY_INT32))
        return describe_array(self, (PyArrayObject *)given) && wrap_host_memory(self);
    if (PyObject_TypeCheck(given, &tensor_base_type)) {
        self->device = ((tensor_object *)given)->device;
        self->view = ((tensor_object *)given)->view;
        return true;
    }
    self->exported = export(self);
    if (!self->exported)
        return false;
    const bool described = PyArray_Check(self->exported)
                               ? describe_array(self, (PyArrayObject *)self->exported)
                               : describe_capsule(self);
    return described && wrap_host_memory(self);
}

/* The hook knows which types suit a role, and words the refusal. The usual cases are spared it. */
static bool check_dtype(const operand *self)
{
    int32_t dtype = self->view.dtype;
    const unsigned suited = dtype == PORTILE_I32 ? PTL_TABLE : PTL_MASK;
    if (ptl_dtype_is_float(dtype) ? !(self->role & PTL_TABLE)
                                  : self->role & (suited | PTL_ANY_TYPE))
        return true;
    PyObject *name = PyUnicode_FromString(ptl_dtypes[dtype].python_name);
    const bool is_suited = name && read_dtype(name, self->name, self->role, &dtype);
    Py_XDECREF(name);
    return is_suited;
}

bool operand_open(operand *self, PyObject *given, const char *name, unsigned role)
{
    *self = (operand){.name = name, .role = role, .is_output = role & PTL_WRITTEN, .given = given};
    return describe(self) && check_dtype(self);
}

bool operand_commit(operand *self)
{
    if (self->copy && PyArray_CopyInto(self->original, self->copy) < 0)
        return false;
    return !self->exported || returned(PyObject_CallOneArg(hooks.mark_written, self->given));
}

void operand_close(operand *self)
{
    if (!self->device)
        portile_buffer_release(self->view.buffer);
    Py_XDECREF(self->original);
    Py_XDECREF(self->copy);
    if (!self->exported)
        return;
    /* A producer's destructor may run Python code, which must not meet a pending exception. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_DECREF(self->exported);
    PyErr_Restore(type, value, traceback);
}
