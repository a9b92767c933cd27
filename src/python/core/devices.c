#include "devices.h"

#include "cl/runtime/loader.h"
#include "functions.h"
#include "hooks.h"

#include <inttypes.h>

static const char capsule_name[] = "portile.device";

portile_device *device_of(PyObject *handle)
{
    return PyCapsule_GetPointer(handle, capsule_name);
}

PyObject *find_device(PyObject *wanted)
{
    return PyObject_CallOneArg(hooks.find_device, wanted);
}

portile_device *host_device(void)
{
    static PyObject *handle;
    if (!handle)
        handle = PyObject_CallFunction(hooks.find_device, "s", "cpu");
    return handle ? device_of(handle) : NULL;
}

static PyObject *info_as_tuple(const portile_device_info *info)
{
    return Py_BuildValue("syi", info->name, info->description, (int)info->kind);
}

PyObject *py_list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int count = 0;
    portile_status status;
    WITHOUT_GIL(status = portile_device_count(&count));
    PyObject *list = succeeded(status) ? PyList_New(0) : NULL;
    for (int index = 0; list && index < count; index++) {
        portile_device_info info = PORTILE_DEVICE_INFO_INIT;
        WITHOUT_GIL(status = portile_device_describe(index, &info));
        /* One broken driver must not hide the other devices. */
        if (status != PORTILE_OK)
            continue;
        PyObject *entry = info_as_tuple(&info);
        if (!entry || PyList_Append(list, entry) < 0)
            Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    return list;
}

static void release_device(PyObject *handle)
{
    portile_device *device = device_of(handle);
    WITHOUT_GIL(portile_device_release(device));
}

PyObject *device_handle_new(portile_device *device, void *queue)
{
    PyObject *handle = PyCapsule_New(device, capsule_name, release_device);
    if (handle)
        (void)PyCapsule_SetContext(handle, queue);
    else
        WITHOUT_GIL(portile_device_release(device));
    return handle;
}

PyObject *py_open_device(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name = NULL;
    if (!PyArg_ParseTuple(args, "z", &name))
        return NULL;
    portile_device *device = NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_device_open(name, NULL, &device));
    return succeeded(status) ? device_handle_new(device, NULL) : NULL;
}

PyObject *py_describe_device(PyObject *Py_UNUSED(module), PyObject *handle)
{
    const portile_device *device = device_of(handle);
    portile_device_info info = PORTILE_DEVICE_INFO_INIT;
    if (!device || !succeeded(portile_device_get_info(device, &info)))
        return NULL;
    /* The library's name for a wrapped queue is that of its hardware, which is another device. */
    const void *queue = PyCapsule_GetContext(handle);
    if (queue)
        (void)snprintf(info.name, sizeof info.name, "queue:%#" PRIxPTR, (uintptr_t)queue);
    return info_as_tuple(&info);
}

/* A lost device says so to every call, and this one never waits for its queue. */
static bool answers_lost(portile_device *device)
{
    portile_buffer *buffer = NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_buffer_create(device, 0, &buffer); portile_buffer_release(buffer));
    return status == PORTILE_DEVICE_LOST;
}

bool require_not_lost(PyObject *handle)
{
    return !answers_lost(device_of(handle)) || succeeded(PORTILE_DEVICE_LOST);
}

/* False in a forked child, where opening anew can't help and might fall back on "cpu" unasked. */
PyObject *py_is_lost(PyObject *Py_UNUSED(module), PyObject *handle)
{
    portile_device *device = device_of(handle);
    return device ? PyBool_FromLong(!ptl_cl_is_forked() && answers_lost(device)) : NULL;
}

PyObject *py_is_forked(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(ptl_cl_is_forked());
}

PyObject *py_wait(PyObject *Py_UNUSED(module), PyObject *handle)
{
    portile_device *device = device_of(handle);
    if (!device)
        return NULL;
    portile_status status;
    WITHOUT_GIL(status = portile_device_wait(device));
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}
