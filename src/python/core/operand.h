/* Any array that a caller passes, as a Portile view. */
#ifndef PTL_PY_OPERAND_H
#define PTL_PY_OPERAND_H

#include "api.h"
#include "src/check/view.h"

/* More roles beside those of view.h. */
enum {
    SAME_TYPE = 1 << 8, /* the tensor must have the first one's type */
    IS_STATE = 1 << 9,  /* it has no say in what kind of array a new result is */
};

typedef struct operand {
    const char *name;
    unsigned role; /* as in view.h */
    bool is_output;
    bool is_new;             /* `given` was made by this call, which holds a reference */
    PyObject *given;         /* borrowed */
    PyObject *device;        /* a portile.Tensor's handle, borrowed; NULL for a host array */
    portile_tensor view;     /* for a host array, on "cpu" */
    char *first;             /* a host array's element (0, 0, ...) */
    PyObject *exported;      /* what the hook made of anything but a plain NumPy array */
    PyArrayObject *original; /* the elements of an array that is unaligned or byte-swapped */
    PyArrayObject *copy;     /* stands in for them */
} operand;

/* operand_close must follow, whether or not this succeeds. */
bool operand_open(operand *self, PyObject *given, const char *name, unsigned role);

/* After a call has written the caller's `out`. */
bool operand_commit(operand *self);

void operand_close(operand *self);

static inline bool operand_is_on_host(const operand *self)
{
    return self->given && !self->device;
}

#endif
