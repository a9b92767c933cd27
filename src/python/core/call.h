/* What every operation shares: reading operands, choosing the device, making the result, and
 * taking host arrays to the device and back. */
#ifndef PTL_PY_CALL_H
#define PTL_PY_CALL_H

#include "operand.h"

enum { MAX_INPUTS = 2 };

typedef struct call call;

typedef struct operation {
    const char *function; /* the library's name for it */
    int input_count;
    const char *input_names[MAX_INPUTS];
    bool may_run_in_place;
    bool keeps_dtype; /* `out` must have the inputs' type */
    /* Optional; runs once the device is known. */
    bool (*prepare)(call *self);
    /* Sets the rank and shape of a new result. If the inputs don't fit each other, any shape will
     * do, as the library then refuses them. */
    bool (*shape_result)(const call *self, portile_tensor *result);
    /* `views` are the inputs and then the output. Runs without the GIL. */
    portile_status (*run)(const call *self, portile_device *device, const portile_tensor *views);
} operation;

struct call {
    const operation *kind;
    void *options;        /* the operation's own */
    int32_t result_dtype; /* 0 for that of `out`, or else of the inputs */
    bool reads_output;

    /* Filled in by call_run. */
    PyObject *device;
    operand operands[MAX_INPUTS + 1];
    int opened;
};

/* `arguments` are the inputs, then `out` and `device`, which may be None. */
PyObject *call_run(call *self, PyObject *const *arguments);

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected);

#endif
