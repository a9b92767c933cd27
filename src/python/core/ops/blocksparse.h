/* The block-sparse product and its gradients. _core.pyi gives their arguments. */
#ifndef PTL_PY_BLOCKSPARSE_H
#define PTL_PY_BLOCKSPARSE_H

#include "src/python/core/api.h"

PyObject *py_blocksparse_matmul(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *py_blocksparse_matmul_backward(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
