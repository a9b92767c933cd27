/* The caller's own OpenCL queue and buffers, given by address. */
#ifndef PTL_PY_OPENCL_H
#define PTL_PY_OPENCL_H

#include "api.h"

PyObject *py_wrap_queue(PyObject *module, PyObject *address);
PyObject *py_wrap_buffer(PyObject *module, PyObject *args);

#endif
