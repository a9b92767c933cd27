#include "layout.h"

#include "devices.h"
#include "functions.h"
#include "hooks.h"

static const char capsule_name[] = "portile.layout";

static void free_layout(sized_layout *layout)
{
    WITHOUT_GIL(portile_layout_release(layout->handle));
    PyMem_Free(layout);
}

static void destroy_capsule(PyObject *capsule)
{
    free_layout(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *py_create_layout(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle = NULL;
    PyArrayObject *mask = NULL;
    int block = 0;
    if (!PyArg_ParseTuple(args, "OO!i", &handle, &PyArray_Type, &mask, &block))
        return NULL;
    portile_device *device = device_of(handle);
    if (!device)
        return NULL;
    if (PyArray_NDIM(mask) != 3 || PyArray_TYPE(mask) != NPY_UINT8 || !PyArray_ISCARRAY_RO(mask))
        return PyErr_Format(PyExc_TypeError, "mask must be a row-major 3-D array of uint8");
    sized_layout *layout = PyMem_Calloc(1, sizeof *layout);
    if (!layout)
        return PyErr_NoMemory();

    const npy_intp *shape = PyArray_DIMS(mask);
    portile_status status;
    WITHOUT_GIL(status = portile_layout_create(device, PyArray_DATA(mask), shape[0], shape[1],
                                               shape[2], block, &layout->handle));
    PyObject *capsule =
        succeeded(status) ? PyCapsule_New(layout, capsule_name, destroy_capsule) : NULL;
    if (!capsule) {
        free_layout(layout);
        return NULL;
    }
    *layout = (sized_layout){layout->handle, shape[0], shape[1] * block, shape[2] * block, block};
    return capsule;
}

const sized_layout *find_layout(PyObject *layouts, PyObject *device, PyObject **capsule)
{
    *capsule = PyObject_GetItem(layouts, device);
    return *capsule ? PyCapsule_GetPointer(*capsule, capsule_name) : NULL;
}
