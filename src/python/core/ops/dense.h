/* The dense operations. _core.pyi gives their arguments. */
#ifndef PTL_PY_DENSE_H
#define PTL_PY_DENSE_H

#include "src/python/core/api.h"

PyObject *py_add(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_copy(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_matmul(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_k_cross_mm(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_taylor_attention(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
