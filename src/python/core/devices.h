/* Python holds an open device as a capsule, its handle. */
#ifndef PTL_PY_DEVICES_H
#define PTL_PY_DEVICES_H

#include "api.h"

portile_device *device_of(PyObject *handle);

/* Takes over the reference to the device, also on failure. `queue` is the caller's, or NULL. */
PyObject *device_handle_new(portile_device *device, void *queue);

/* Raises the library's error for a device that takes no more work. */
bool require_not_lost(PyObject *handle);

/* The handle for a caller's `device` argument; a new reference. */
PyObject *find_device(PyObject *wanted);

/* "cpu", which also packs and unpacks host arrays for the other devices. Borrowed. */
portile_device *host_device(void);

#endif
