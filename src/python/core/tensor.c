#include "tensor.h"

#include "hooks.h"
#include "src/handles.h"

/* A driver may wait for the device here. On "cpu", giving up the GIL would cost more than this. */
static void release_buffer(portile_buffer *buffer)
{
    if (buffer && !buffer->device->backend->is_host)
        WITHOUT_GIL(portile_buffer_release(buffer));
    else
        portile_buffer_release(buffer);
}

PyObject *tensor_new(PyObject *device, const portile_tensor *view, PyObject *events)
{
    PyTypeObject *type = (PyTypeObject *)hooks.tensor_type;
    tensor_object *made = (tensor_object *)type->tp_alloc(type, 0);
    if (!made) {
        release_buffer(view->buffer);
        return NULL;
    }
    made->view = *view;
    made->device = Py_NewRef(device);
    made->events = Py_XNewRef(events);
    return (PyObject *)made;
}

static void destroy(PyObject *object)
{
    tensor_object *self = (tensor_object *)object;
    release_buffer(self->view.buffer);
    Py_XDECREF(self->events);
    Py_XDECREF(self->device);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *refuse_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(keywords))
{
    PyErr_SetString(PyExc_TypeError, "make a Tensor with portile.to_device, empty or zeros");
    return NULL;
}

PyObject *tuple_of(int length, const int64_t *values)
{
    PyObject *tuple = PyTuple_New(length);
    for (int i = 0; tuple && i < length; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (value)
            PyTuple_SET_ITEM(tuple, i, value);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool set_rank(portile_tensor *view, const char *name, int rank)
{
    if (rank < 0 || rank > PORTILE_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "%s has %d axes; at most %d are allowed", name, rank,
                     PORTILE_MAX_RANK);
        return false;
    }
    view->rank = rank;
    return true;
}

bool read_lengths(PyObject *tuple, int32_t *count, int64_t *values)
{
    const Py_ssize_t size = PyTuple_Size(tuple);
    if (size > PORTILE_MAX_RANK)
        PyErr_Format(PyExc_ValueError, "the array has %zd axes; at most %d are allowed", size,
                     PORTILE_MAX_RANK);
    for (*count = 0; !PyErr_Occurred() && *count < size; ++*count)
        values[*count] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, *count));
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "%R has a number that is too large", tuple);
    }
    return !PyErr_Occurred();
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    return tuple_of(view_of(self)->rank, view_of(self)->shape);
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure))
{
    return tuple_of(view_of(self)->rank, view_of(self)->strides);
}

static PyObject *get_dtype_code(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(view_of(self)->dtype);
}

static PyObject *get_handle(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef(((tensor_object *)self)->device);
}

static PyObject *get_offset(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLongLong(view_of(self)->offset);
}

static PyGetSetDef properties[] = {
    {.name = "shape", .get = get_shape, .doc = "The length of each axis."},
    {.name = "_strides", .get = get_strides},
    {.name = "_offset", .get = get_offset},
    {.name = "_dtype_code", .get = get_dtype_code},
    {.name = "_handle", .get = get_handle},
    {0}};

PyTypeObject tensor_base_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                 .tp_name = "portile._core.TensorBase",
                                 .tp_basicsize = sizeof(tensor_object),
                                 .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                                 .tp_new = refuse_new,
                                 .tp_dealloc = destroy,
                                 .tp_getset = properties};
