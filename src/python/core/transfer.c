/* Making a portile.Tensor and reading one. */
#include "devices.h"
#include "events.h"
#include "functions.h"
#include "hooks.h"
#include "staging.h"
#include "tensor.h"

static PyObject *upload(const operand *source, PyObject *handle)
{
    portile_device *device = device_of(handle);
    if (!device || !await_events(source, 1))
        return NULL;
    portile_tensor made = {0};
    portile_status status;
    WITHOUT_GIL(status = stage_packed(device, source, &made));
    if (succeeded(status))
        return tensor_new(handle, &made, NULL);
    WITHOUT_GIL(portile_buffer_release(made.buffer));
    return NULL;
}

PyObject *py_upload(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *given = NULL;
    PyObject *handle = NULL;
    if (!PyArg_ParseTuple(args, "OO", &given, &handle))
        return NULL;
    operand source;
    PyObject *tensor =
        operand_open(&source, given, "x", PTL_READ | PTL_ANY_TYPE) ? upload(&source, handle) : NULL;
    operand_close(&source);
    return tensor;
}

PyObject *py_allocate(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *shape = NULL;
    PyObject *handle = NULL;
    portile_tensor outline = {0}, made = {0};
    if (!PyArg_ParseTuple(args, "OiO", &shape, &outline.dtype, &handle) ||
        !read_lengths(shape, &outline.rank, outline.shape))
        return NULL;
    portile_device *device = device_of(handle);
    if (!device)
        return NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_tensor_create(device, outline.dtype, outline.rank, outline.shape,
                                               NULL, &made));
    return succeeded(status) ? tensor_new(handle, &made, NULL) : NULL;
}

PyObject *py_download(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *tensor = NULL;
    PyObject *given = NULL;
    if (!PyArg_ParseTuple(args, "O!O", &tensor_base_type, &tensor, &given))
        return NULL;
    operand source = {0};
    operand target;
    bool is_done = operand_open(&target, given, "out", PTL_WRITTEN | PTL_ANY_TYPE) &&
                   operand_open(&source, tensor, "x", PTL_READ | PTL_ANY_TYPE) &&
                   await_events(&source, 1);
    if (is_done) {
        portile_status status;
        WITHOUT_GIL(status = stage_back(&source.view, &target));
        is_done = succeeded(status);
    }
    operand_close(&source);
    operand_close(&target);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

/* The shape and type code of an operand, which must have a float type unless a third argument is
 * true. */
PyObject *py_outline(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *given = NULL;
    const char *name = NULL;
    int takes_any_type = 0;
    if (!PyArg_ParseTuple(args, "Os|p", &given, &name, &takes_any_type))
        return NULL;
    operand array;
    PyObject *outline = NULL;
    if (operand_open(&array, given, name, PTL_READ | (takes_any_type ? PTL_ANY_TYPE : 0)))
        outline =
            Py_BuildValue("Ni", tuple_of(array.view.rank, array.view.shape), (int)array.view.dtype);
    operand_close(&array);
    return outline;
}
