/* The base class of portile.Tensor: a view that holds a reference to its buffer. */
#ifndef PTL_PY_TENSOR_H
#define PTL_PY_TENSOR_H

#include "api.h"

typedef struct tensor_object {
    PyObject ob_base;
    portile_tensor view;
    PyObject *device; /* the handle */
    PyObject *events; /* an ArrayEvents if the memory is a PyOpenCL array's, or NULL */
} tensor_object;

extern PyTypeObject tensor_base_type;

static inline const portile_tensor *view_of(PyObject *tensor)
{
    return &((tensor_object *)tensor)->view;
}

/* Takes over the reference to the view's buffer, also on failure. */
PyObject *tensor_new(PyObject *device, const portile_tensor *view, PyObject *events);

/* Refuses more axes than a view holds. `name` is the array's. */
bool set_rank(portile_tensor *view, const char *name, int rank);

PyObject *tuple_of(int length, const int64_t *values);

/* The reverse, for at most PORTILE_MAX_RANK values. */
bool read_lengths(PyObject *tuple, int32_t *count, int64_t *values);

#endif
