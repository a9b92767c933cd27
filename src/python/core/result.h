/* The shape of a new result, and the array that holds it. */
#ifndef PTL_PY_RESULT_H
#define PTL_PY_RESULT_H

#include "operand.h"

/* The length of an axis counted from the last, which is 1; missing axes have length 1. */
static inline int64_t length_from_end(const portile_tensor *view, int place)
{
    return place <= view->rank ? view->shape[view->rank - place] : 1;
}

/* Starts the result with all but the inputs' last `own_axes` axes, broadcast. */
bool broadcast(const operand *inputs, int count, int own_axes, portile_tensor *result);

/* An unfilled row-major array of the outline's type and shape. It is a portile.Tensor if any input
 * is one, else a PyTorch tensor if any input is one, else a NumPy array. A portile.Tensor has no
 * buffer yet, so that a call gives up the GIL only once. */
PyObject *result_new(const operand *inputs, int count, PyObject *device,
                     const portile_tensor *outline);

#endif
