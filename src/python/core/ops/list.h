/* The module's operations. Each is a function py_NAME, whose arguments _core.pyi gives. */
#ifndef PTL_PY_OPS_LIST_H
#define PTL_PY_OPS_LIST_H

#include "src/python/core/api.h"

#define PTL_PY_OPERATIONS(X) \
    X(add)                   \
    X(copy)                  \
    X(matmul)                \
    X(k_cross_mm)            \
    X(taylor_attention)      \
    X(read_masking)          \
    X(softmax)               \
    X(softmax_backward)      \
    X(blocksparse_matmul)    \
    X(blocksparse_matmul_backward)

#define PTL_PY_DECLARE(name) \
    PyObject *py_##name(PyObject *module, PyObject *const *args, Py_ssize_t count);
PTL_PY_OPERATIONS(PTL_PY_DECLARE)
#undef PTL_PY_DECLARE

#endif
