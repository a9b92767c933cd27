/* The module's functions. Each is defined as py_NAME, and _core.pyi gives its arguments. */
#ifndef PTL_PY_FUNCTIONS_H
#define PTL_PY_FUNCTIONS_H

#include "api.h"

/* Those that take an array of arguments. */
#define PTL_PY_OPERATIONS(X)     \
    X(add)                       \
    X(mul)                       \
    X(copy)                      \
    X(matmul)                    \
    X(rms_norm)                  \
    X(layer_norm)                \
    X(rotary)                    \
    X(take)                      \
    X(k_cross_mm)                \
    X(k_cross_mm_backward)       \
    X(attention)                 \
    X(attention_backward)        \
    X(merge_attention)           \
    X(taylor_attention)          \
    X(taylor_attention_backward) \
    X(is_watched)                \
    X(softmax)                   \
    X(softmax_backward)          \
    X(blocksparse_matmul)        \
    X(blocksparse_matmul_backward)

#define PTL_PY_HELPERS(X)          \
    X(with_detour, METH_VARARGS)   \
    X(is_autocasting, METH_NOARGS) \
    X(export_dlpack, METH_VARARGS) \
    X(list_dtypes, METH_NOARGS)    \
    X(list_devices, METH_NOARGS)   \
    X(open_device, METH_VARARGS)   \
    X(describe_device, METH_O)     \
    X(is_lost, METH_O)             \
    X(is_forked, METH_NOARGS)      \
    X(wait, METH_O)                \
    X(wrap_queue, METH_O)          \
    X(wrap_buffer, METH_VARARGS)   \
    X(get_queue, METH_O)           \
    X(get_buffer, METH_VARARGS)    \
    X(lacks_version, METH_O)       \
    X(outline, METH_VARARGS)       \
    X(allocate, METH_VARARGS)      \
    X(upload, METH_VARARGS)        \
    X(download, METH_VARARGS)      \
    X(create_layout, METH_VARARGS)

#define PTL_PY_OPERATION(name) PyObject *py_##name(PyObject *, PyObject *const *, Py_ssize_t);
#define PTL_PY_HELPER(name, flags) PyObject *py_##name(PyObject *, PyObject *);
PTL_PY_OPERATIONS(PTL_PY_OPERATION)
PTL_PY_HELPERS(PTL_PY_HELPER)

#endif
