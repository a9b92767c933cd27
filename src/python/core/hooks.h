/* What this module leaves to the Python around it: other libraries' objects, and names. */
#ifndef PTL_PY_HOOKS_H
#define PTL_PY_HOOKS_H

#include "api.h"

/* _core.pyi gives their signatures. */
#define PTL_PY_HOOKS(X) \
    X(tensor_type)      \
    X(find_device)      \
    X(describe_device)  \
    X(dtype_code)       \
    X(numpy_dtype)      \
    X(export_array)     \
    X(export_table)     \
    X(new_result)       \
    X(mark_written)     \
    X(check_option)     \
    X(check_index)      \
    X(to_number)        \
    X(await_events)     \
    X(record_events)    \
    X(make_error)

typedef struct hook_table {
#define PTL_PY_DECLARE(name) PyObject *(name);
    PTL_PY_HOOKS(PTL_PY_DECLARE)
#undef PTL_PY_DECLARE
} hook_table;

extern hook_table hooks;

PyObject *py_set_hooks(PyObject *module, PyObject *args, PyObject *keywords);

/* Drops the result of a hook, and tells whether there was one. */
bool returned(PyObject *result);

void raise_error(portile_status status, const char *sentence);

/* Raises this thread's last error unless the status is PORTILE_OK. */
bool succeeded(portile_status status);

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected);

/* Refuses a type that a tensor with this role of view.h can't have. */
bool read_dtype(PyObject *dtype, const char *name, unsigned role, int32_t *code);
/* A float type. None gives 0. */
bool read_optional_dtype(PyObject *dtype, const char *name, int32_t *code);
bool check_option(PyObject *value, const char *name);
bool read_flag(PyObject *value, const char *name, int32_t *flag);
bool read_float(PyObject *number, const char *name, float *value);
bool read_query_offset(PyObject *number, int64_t *offset);
bool read_precision(PyObject *name, int32_t *precision);

#endif
