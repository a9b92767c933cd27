/* The C interfaces of CPython, NumPy and Portile. Python's must come before any system header. */
#ifndef PTL_PY_API_H
#define PTL_PY_API_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL ptl_py_numpy_api
#ifndef PTL_PY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <portile/portile.h>

#include <stdbool.h>

/* Throughout, a function that returns false or NULL has set a Python exception. */

#define WITHOUT_GIL(statement)                        \
    do {                                              \
        PyThreadState *resumed = PyEval_SaveThread(); \
        statement;                                    \
        PyEval_RestoreThread(resumed);                \
    } while (0)

#endif
