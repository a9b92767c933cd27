#include "views.h"

#include "hooks.h"
#include "src/check/view.h"
#include "tensor.h"

static portile_tensor with_no_axes(PyObject *self)
{
    portile_tensor view = *view_of(self);
    view.rank = 0;
    return view;
}

static bool append_axis(portile_tensor *view, int64_t length, int64_t stride)
{
    if (view->rank == PORTILE_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "the view has too many axes; at most %d are allowed",
                     PORTILE_MAX_RANK);
        return false;
    }
    view->shape[view->rank] = length;
    view->strides[view->rank++] = stride;
    return true;
}

static PyObject *new_view(PyObject *self, portile_tensor *view)
{
    if (!succeeded(portile_tensor_view(view->buffer, view->dtype, view->offset, view->rank,
                                       view->shape, view->strides, view)))
        return NULL;
    portile_buffer_retain(view->buffer);
    const tensor_object *base = (tensor_object *)self;
    return tensor_new(base->device, view, base->events);
}

static PyObject *restride(PyObject *self, PyObject *args)
{
    long long shift = 0;
    PyObject *axes = NULL;
    if (!PyArg_ParseTuple(args, "LO!", &shift, &PyList_Type, &axes))
        return NULL;
    portile_tensor view = with_no_axes(self);
    view.offset += shift;
    for (Py_ssize_t axis = 0; axis < PyList_GET_SIZE(axes); axis++) {
        long long length = 0;
        long long stride = 0;
        if (!PyArg_Parse(PyList_GET_ITEM(axes, axis), "(LL)", &length, &stride) ||
            !append_axis(&view, length, stride))
            return NULL;
    }
    return new_view(self, &view);
}

static bool slice_axis(portile_tensor *view, PyObject *slice, int64_t length, int64_t stride)
{
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0)
        return false;
    const Py_ssize_t kept = PySlice_AdjustIndices(length, &start, &stop, step);
    view->offset += kept > 0 ? start * stride : 0;
    return append_axis(view, kept, kept > 1 ? step * stride : stride);
}

static bool index_axis(portile_tensor *view, PyObject *index, int64_t length, int64_t stride)
{
    if (!PyLong_CheckExact(index) && !returned(PyObject_CallOneArg(hooks.check_index, index)))
        return false;
    const Py_ssize_t number = PyNumber_AsSsize_t(index, PyExc_IndexError);
    if (number == -1 && PyErr_Occurred())
        return false;
    if (number < -length || number >= length) {
        PyErr_Format(PyExc_IndexError, "index %zd is out of range for an axis of length %lld",
                     number, (long long)length);
        return false;
    }
    view->offset += (number < 0 ? number + length : number) * stride;
    return true;
}

/* The axes that '...' stands for, or that follow the last index. */
static bool count_whole_axes(PyObject *const *indices, Py_ssize_t count, int rank, int *whole)
{
    Py_ssize_t ellipses = 0, used = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        ellipses += indices[i] == Py_Ellipsis;
        used += indices[i] != Py_Ellipsis && indices[i] != Py_None;
    }
    if (ellipses > 1)
        PyErr_SetString(PyExc_IndexError, "an index can have only one '...'");
    else if (used > rank)
        PyErr_Format(PyExc_IndexError, "%zd indices are too many for a tensor with %d axes", used,
                     rank);
    *whole = rank - (int)used;
    return ellipses <= 1 && used <= rank;
}

static bool keep_axes(portile_tensor *view, const portile_tensor *old, int *axis, int end)
{
    for (; *axis < end; ++*axis) {
        if (!append_axis(view, old->shape[*axis], old->strides[*axis]))
            return false;
    }
    return true;
}

static PyObject *subscript(PyObject *self, PyObject *key)
{
    const portile_tensor *old = view_of(self);
    PyObject *const *indices = PyTuple_Check(key) ? &PyTuple_GET_ITEM(key, 0) : &key;
    const Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    portile_tensor view = with_no_axes(self);
    int axis = 0, whole = 0;
    bool is_valid = count_whole_axes(indices, count, old->rank, &whole);
    for (Py_ssize_t i = 0; is_valid && i < count; i++) {
        PyObject *index = indices[i];
        if (index == Py_None) {
            is_valid = append_axis(&view, 1, 0);
        } else if (index == Py_Ellipsis) {
            is_valid = keep_axes(&view, old, &axis, axis + whole);
        } else {
            const int64_t length = old->shape[axis], stride = old->strides[axis];
            is_valid = PySlice_Check(index) ? slice_axis(&view, index, length, stride)
                                            : index_axis(&view, index, length, stride);
            axis++;
        }
    }
    return is_valid && keep_axes(&view, old, &axis, old->rank) ? new_view(self, &view) : NULL;
}

/* With this, Python takes a tensor for a sequence, as reversed() requires. */
static PyObject *item(PyObject *self, Py_ssize_t number)
{
    PyObject *key = PyLong_FromSsize_t(number);
    PyObject *row = key ? subscript(self, key) : NULL;
    Py_XDECREF(key);
    return row;
}

/* f((2, 3)) means f(2, 3). */
static bool read_integers(PyObject *args, int32_t *count, int64_t *values)
{
    PyObject *only = PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : NULL;
    PyObject *tuple = only && !PyIndex_Check(only) ? PySequence_Tuple(only) : Py_NewRef(args);
    const bool is_read = tuple && read_lengths(tuple, count, values);
    Py_XDECREF(tuple);
    return is_read;
}

/* Gives a length of -1 its value, and tells whether the view then has `size` elements. */
static bool fit_lengths(portile_tensor *view, int64_t size)
{
    int64_t known = 1, *unknown = NULL;
    for (int64_t *length = view->shape; length < view->shape + view->rank; length++) {
        if (*length == -1 && !unknown)
            unknown = length;
        else if (*length < 0 || __builtin_mul_overflow(known, *length, &known))
            return false;
    }
    if (!unknown || known == 0 || size % known != 0)
        return !unknown && known == size;
    *unknown = size / known;
    return true;
}

/* For views of the same size, which isn't 0. False if no strides will do. */
static bool find_strides(const portile_tensor *old, portile_tensor *view)
{
    /* From the last axis on: `left` elements, `step` apart, that no new axis has taken yet. */
    int64_t left = 1, step = 1;
    int next = old->rank - 1;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        for (; next >= 0 && left % view->shape[axis] != 0; next--) {
            if (left == 1)
                step = old->strides[next];
            else if (old->shape[next] > 1 && old->strides[next] != left * step)
                return false;
            left *= old->shape[next];
        }
        view->strides[axis] = step;
        left /= view->shape[axis];
        step *= view->shape[axis];
    }
    return true;
}

static PyObject *reshape(PyObject *self, PyObject *args)
{
    const portile_tensor *old = view_of(self);
    portile_tensor view = *old;
    int64_t size = 0;
    if (!read_integers(args, &view.rank, view.shape) ||
        !succeeded(ptl_check_shape("x", old->dtype, old->rank, old->shape, &size)))
        return NULL;
    if (!fit_lengths(&view, size))
        return PyErr_Format(PyExc_ValueError, "cannot reshape a tensor of %s into %s",
                            PTL_SHAPE_OF(old), PTL_SHAPE_OF(&view));
    memset(view.strides, 0, sizeof view.strides);
    if (size > 0 && !find_strides(old, &view))
        return PyErr_Format(PyExc_ValueError,
                            "this view of %s has gaps or turned axes, so it can't be seen as %s; "
                            "copy it first, with x.astype(x.dtype)",
                            PTL_SHAPE_OF(old), PTL_SHAPE_OF(&view));
    return new_view(self, &view);
}

static bool resolve_axes(int64_t *axes, int count, int rank)
{
    for (int64_t *axis = axes; axis < axes + count; axis++) {
        if (*axis < -rank || *axis >= rank) {
            PyErr_Format(PyExc_ValueError, "axis %lld is out of range for a tensor with %d axes",
                         (long long)*axis, rank);
            return false;
        }
        *axis += *axis < 0 ? rank : 0;
    }
    return true;
}

static PyObject *transpose(PyObject *self, PyObject *args)
{
    const portile_tensor *old = view_of(self);
    portile_tensor view = *old;
    int64_t order[PORTILE_MAX_RANK];
    for (int axis = 0; axis < old->rank; axis++)
        order[axis] = old->rank - 1 - axis;
    if (PyTuple_GET_SIZE(args) > 0 &&
        !(read_integers(args, &view.rank, order) && resolve_axes(order, view.rank, old->rank)))
        return NULL;
    unsigned named = 0;
    for (int axis = 0; axis < view.rank; axis++) {
        named |= 1u << order[axis];
        view.shape[axis] = old->shape[order[axis]];
        view.strides[axis] = old->strides[order[axis]];
    }
    if (view.rank != old->rank || __builtin_popcount(named) != old->rank)
        return PyErr_Format(PyExc_ValueError,
                            "the axes %s must name each of %d axes once; swapaxes exchanges two",
                            ptl_format_shape(view.rank, order).text, old->rank);
    return new_view(self, &view);
}

static PyObject *swapaxes(PyObject *self, PyObject *args, PyObject *keywords)
{
    char *names[] = {(char[]){"axis1"}, (char[]){"axis2"}, NULL};
    long long first = 0, second = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "LL:swapaxes", names, &first, &second))
        return NULL;
    portile_tensor view = *view_of(self);
    int64_t axes[] = {first, second};
    if (!resolve_axes(axes, 2, view.rank) ||
        !succeeded(portile_tensor_transpose(&view, (int)axes[0], (int)axes[1], &view)))
        return NULL;
    return new_view(self, &view);
}

void add_views(PyTypeObject *tensor_type)
{
    static PyMappingMethods indexing = {.mp_subscript = subscript};
    static PySequenceMethods sequence = {.sq_item = item};
    static PyMethodDef methods[] = {
        {"reshape", reshape, METH_VARARGS,
         "As in NumPy, but always a view; it refuses where NumPy would copy."},
        {"transpose", transpose, METH_VARARGS,
         "As in NumPy: a view with the axes in this order, or else reversed."},
        {"swapaxes", (PyCFunction)(void (*)(void))swapaxes, METH_VARARGS | METH_KEYWORDS,
         "A view with two axes exchanged."},
        {"_restride", restride, METH_VARARGS, NULL},
        {0}};
    tensor_type->tp_as_mapping = &indexing;
    tensor_type->tp_as_sequence = &sequence;
    tensor_type->tp_methods = methods;
}
