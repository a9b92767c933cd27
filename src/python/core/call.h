/* What every operation shares: reading operands, choosing the device, making the result, and
 * taking host arrays to the device and back. */
#ifndef PTL_PY_CALL_H
#define PTL_PY_CALL_H

#include "operand.h"

/* This sizes arrays on the stack, of which a call touches only what it needs. */
enum { MAX_TENSORS = 32 };

typedef struct call call;

typedef struct operation {
    const char *function; /* the library's name for it, or for its family */
    /* The inputs and then the outputs. None leaves a PTL_OPTIONAL one out, and for such an output
     * a tuple (shape, type code) asks for a new array; True asks for an lse, which has one f32 for
     * each row of the output before it. For any other output, None asks for a new array. An output
     * that is also PTL_READ is updated in place, and never made. */
    struct {
        const char *name;
        unsigned role;
    } tensors[MAX_TENSORS + 1];
    /* Optional; runs once the device is known. */
    bool (*prepare)(call *self);
    /* Sets the rank and shape of a new output that is not optional, and may change its type. If the
     * inputs don't fit each other, any shape will do, as the library then refuses them. */
    bool (*shape_result)(const call *self, portile_tensor *result);
    /* `views` are in the order of `tensors`. Runs without the GIL. */
    portile_status (*run)(const call *self, portile_device *device, const portile_tensor *views);
} operation;

struct call {
    const operation *kind;
    void *options;        /* the operation's own */
    int32_t result_dtype; /* 0 for that of `out`, or else of the first input */
    bool reads_output;

    /* Filled in by call_run. */
    int count, input_count;
    operand *operands; /* all zeros where one is left out */
    PyObject *device;
    PyObject *layout_capsule; /* held, as another thread may drop a lost device's */
};

int count_tensors(const operation *kind);

/* `arguments` are the tensors and `device`. Returns the output, or a tuple if there are several. */
PyObject *call_run(call *self, PyObject *const *arguments);

/* NULL for an operand that was left out. */
const portile_tensor *if_present(const portile_tensor *view);

/* For a `prepare`: raises a TypeError unless the operand has this type, or was left out. */
bool require_dtype(const operand *array, portile_dtype dtype);

/* A shape_result that copies the first input's shape. */
bool shape_like_input(const call *self, portile_tensor *result);

#endif
