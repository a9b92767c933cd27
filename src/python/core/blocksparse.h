/* Layouts and the block-sparse product. _core.pyi gives their arguments. */
#ifndef PTL_PY_BLOCKSPARSE_H
#define PTL_PY_BLOCKSPARSE_H

#include "api.h"

PyObject *py_create_layout(PyObject *module, PyObject *args);
PyObject *py_blocksparse_matmul(PyObject *module, PyObject *args);

#endif
