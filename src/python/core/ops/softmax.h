/* Softmax and its gradients, dense or under a layout. _core.pyi gives their arguments. */
#ifndef PTL_PY_SOFTMAX_H
#define PTL_PY_SOFTMAX_H

#include "src/python/core/api.h"

/* The same options as plain Python values. */
PyObject *py_read_masking(PyObject *module, PyObject *masking);

PyObject *py_softmax(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_softmax_backward(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
