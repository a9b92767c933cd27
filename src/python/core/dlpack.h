#ifndef PTL_PY_DLPACK_H
#define PTL_PY_DLPACK_H

#include "api.h"

/* Fills in the type, shape, strides and address of a tensor with a role of view.h. The capsule is
 * read and not consumed, so it keeps the memory alive for as long as it lives itself. */
bool dlpack_describe(PyObject *capsule, const char *name, unsigned role, portile_tensor *view,
                     char **first);

/* These two are for PyTorch's capsules. They are false after an error too, which is left set. */
bool dlpack_holds_i32(PyObject *capsule);
/* Whether all elements lie below the address `end`. */
bool dlpack_ends_before(PyObject *capsule, uintptr_t end);

#endif
