#ifndef PTL_PY_RESULT_H
#define PTL_PY_RESULT_H

#include "operand.h"

/* An unfilled row-major array of the outline's type and shape. It is a portile.Tensor if any input
 * is one, else a PyTorch tensor if any input is one, else a NumPy array. A portile.Tensor has no
 * buffer yet, so that a call gives up the GIL only once. */
PyObject *result_new(const operand *inputs, int count, PyObject *device,
                     const portile_tensor *outline);

#endif
