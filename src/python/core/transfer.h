/* Making a portile.Tensor and reading one. _core.pyi gives the arguments. */
#ifndef PTL_PY_TRANSFER_H
#define PTL_PY_TRANSFER_H

#include "api.h"

PyObject *py_upload(PyObject *module, PyObject *args);
PyObject *py_download(PyObject *module, PyObject *args);
/* Any operand's shape and type code. */
PyObject *py_outline(PyObject *module, PyObject *args);

#endif
