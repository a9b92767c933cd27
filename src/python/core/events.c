#include "events.h"

#include "cl/runtime/loader.h"
#include "hooks.h"
#include "tensor.h"

static PyObject *events_of(const operand *array)
{
    return array->device ? ((tensor_object *)array->given)->events : NULL;
}

static bool call_on_uses(PyObject *hook, const operand *operands, int count)
{
    int first = 0;
    while (first < count && !events_of(&operands[first]))
        first++;
    /* In a forked child the driver may hang, and the library is about to refuse the call. */
    if (first == count || ptl_cl_is_forked())
        return true;

    PyObject *uses = PyList_New(0);
    for (int i = first; uses && i < count; i++) {
        PyObject *events = events_of(&operands[i]);
        if (!events)
            continue;
        PyObject *use = PyTuple_Pack(2, events, operands[i].is_output ? Py_True : Py_False);
        if (!use || PyList_Append(uses, use) < 0)
            Py_CLEAR(uses);
        Py_XDECREF(use);
    }
    const bool is_done = uses && returned(PyObject_CallOneArg(hook, uses));
    Py_XDECREF(uses);
    return is_done;
}

bool await_events(const operand *operands, int count)
{
    return call_on_uses(hooks.await_events, operands, count);
}

bool record_events(const operand *operands, int count)
{
    return call_on_uses(hooks.record_events, operands, count);
}
