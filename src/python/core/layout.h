/* Python holds a layout on one device as a capsule. */
#ifndef PTL_PY_LAYOUT_H
#define PTL_PY_LAYOUT_H

#include "api.h"

typedef struct sized_layout {
    portile_layout *handle;
    int64_t heads, rows, cols; /* rows and columns in elements */
    int block;
} sized_layout;

/* `layouts` maps a device's handle to a capsule. The caller releases `*capsule` once it is done. */
const sized_layout *find_layout(PyObject *layouts, PyObject *device, PyObject **capsule);

#endif
