/* What every operation shares: reading operands, choosing the device, making the result, and
 * taking host arrays to the device and back. */
#ifndef PTL_PY_CALL_H
#define PTL_PY_CALL_H

#include "operand.h"

enum { MAX_OUTPUTS = 2, MAX_OPERANDS = 5 };

typedef struct call call;

typedef struct operation {
    const char *function; /* the library's name for it */
    int input_count, output_count;
    const char *names[MAX_OPERANDS]; /* the inputs and then the outputs */
    bool last_input_is_optional;
    int in_place_inputs; /* the first output may be the same view as one of so many first inputs */
    bool mixes_dtypes;   /* the inputs may differ in type */
    bool keeps_dtype;    /* the output must have the inputs' type */
    /* Optional; runs once the device is known. */
    bool (*prepare)(call *self);
    /* Sets the rank and shape of a new result. If the inputs don't fit each other, any shape will
     * do, as the library then refuses them. Without this function an output of None is left out,
     * and a tuple (shape, type code) asks for a new one. */
    bool (*shape_result)(const call *self, portile_tensor *result);
    /* `views` are in the order of `names`. Runs without the GIL. */
    portile_status (*run)(const call *self, portile_device *device, const portile_tensor *views);
} operation;

struct call {
    const operation *kind;
    void *options;        /* the operation's own */
    int32_t result_dtype; /* 0 for that of `out`, or else of the first input */
    bool reads_output;

    /* Filled in by call_run. */
    PyObject *device;
    PyObject *layout_capsule;       /* held, as another thread may drop a lost device's */
    operand operands[MAX_OPERANDS]; /* all zeros where one is left out */
    PyObject *made[MAX_OUTPUTS];
};

/* `arguments` are the inputs, the outputs and `device`. Returns the output, or a tuple of two. */
PyObject *call_run(call *self, PyObject *const *arguments);

/* NULL for an operand that was left out. */
const portile_tensor *if_present(const portile_tensor *view);

/* A shape_result that copies the first input's shape. */
bool shape_like_input(const call *self, portile_tensor *result);

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected);

#endif
