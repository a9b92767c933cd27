/* What this module leaves to the Python around it: other libraries' objects, and names. */
#ifndef PTL_PY_HOOKS_H
#define PTL_PY_HOOKS_H

#include "api.h"

/* _core.pyi gives their signatures. */
typedef struct hook_table {
    PyObject *tensor_type;
    PyObject *find_device;
    PyObject *describe_device;
    PyObject *dtype_code;
    PyObject *numpy_dtype;
    PyObject *export_array;
    PyObject *new_result;
    PyObject *mark_written;
    PyObject *to_number;
    PyObject *make_error;
} hook_table;

extern hook_table hooks;

PyObject *py_set_hooks(PyObject *module, PyObject *args, PyObject *keywords);

void raise_error(portile_status status, const char *sentence);

/* Raises this thread's last error unless the status is PORTILE_OK. */
bool succeeded(portile_status status);

/* None gives 0. */
bool read_optional_dtype(PyObject *dtype, const char *name, int32_t *code);
bool read_dtype(PyObject *dtype, const char *name, int32_t *code);
bool read_float(PyObject *number, const char *name, float *value);
bool read_precision(PyObject *name, int32_t *precision);

#endif
