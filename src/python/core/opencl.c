/* OpenCL queues and buffers, which pass to and from the caller by address. */
#include "devices.h"
#include "functions.h"
#include "hooks.h"
#include "tensor.h"

#include <portile/opencl.h>

PyObject *py_wrap_queue(PyObject *Py_UNUSED(module), PyObject *address)
{
    cl_command_queue queue = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred())
        return NULL;
    portile_device *device = NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_cl_wrap_queue(queue, NULL, &device));
    return succeeded(status) ? device_handle_new(device, queue) : NULL;
}

PyObject *py_wrap_buffer(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle = NULL;
    PyObject *address = NULL;
    PyObject *events = NULL;
    portile_tensor empty = {.rank = 1};
    if (!PyArg_ParseTuple(args, "OOiO", &handle, &address, &empty.dtype, &events))
        return NULL;
    portile_device *device = device_of(handle);
    cl_mem memory = device ? PyLong_AsVoidPtr(address) : NULL;
    if (PyErr_Occurred())
        return NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_cl_wrap_buffer(device, memory, &empty.buffer));
    return succeeded(status) ? tensor_new(handle, &empty, events) : NULL;
}

PyObject *py_get_queue(PyObject *Py_UNUSED(module), PyObject *handle)
{
    const portile_device *device = device_of(handle);
    cl_command_queue queue = NULL;
    return device && succeeded(portile_cl_get_queue(device, &queue)) ? PyLong_FromVoidPtr(queue)
                                                                     : NULL;
}

/* The address, and the events of the array that the tensor wraps or else None. */
PyObject *py_get_buffer(PyObject *Py_UNUSED(module), PyObject *args)
{
    tensor_object *tensor = NULL;
    cl_mem memory = NULL;
    if (!PyArg_ParseTuple(args, "O!", &tensor_base_type, &tensor) ||
        !require_not_lost(tensor->device) ||
        !succeeded(portile_cl_get_buffer(tensor->view.buffer, &memory)))
        return NULL;
    return Py_BuildValue("NO", PyLong_FromVoidPtr(memory),
                         tensor->events ? tensor->events : Py_None);
}
