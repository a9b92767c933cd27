/* A Tensor's views, by NumPy's rules. A decoder makes them for every layer of every token. */
#ifndef PTL_PY_VIEWS_H
#define PTL_PY_VIEWS_H

#include "api.h"

/* Gives the class its indexing and its methods, before it is made ready. */
void add_views(PyTypeObject *tensor_type);

#endif
