#ifndef PTL_PY_DLPACK_H
#define PTL_PY_DLPACK_H

#include "api.h"

/* Fills in the type, shape, strides and address. The capsule is read and not consumed, so it keeps
 * the memory alive for as long as it lives itself. */
bool dlpack_describe(PyObject *capsule, const char *name, bool is_output, portile_tensor *view,
                     char **first);

/* Whether all elements lie below the address `end`. False after an error too, which is left set. */
bool dlpack_ends_before(PyObject *capsule, uintptr_t end);

#endif
