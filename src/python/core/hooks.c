#include "hooks.h"

#include <float.h>
#include <math.h>

hook_table hooks;

PyObject *py_set_hooks(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"tensor_type",
                            "find_device",
                            "describe_device",
                            "dtype_code",
                            "numpy_dtype",
                            "export_array",
                            "new_result",
                            "mark_written",
                            "to_number",
                            "make_error",
                            NULL};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOOOOOOOO", names, &hooks.tensor_type,
                                     &hooks.find_device, &hooks.describe_device, &hooks.dtype_code,
                                     &hooks.numpy_dtype, &hooks.export_array, &hooks.new_result,
                                     &hooks.mark_written, &hooks.to_number, &hooks.make_error))
        return NULL;
    /* The table borrows from this copy. */
    static PyObject *owner;
    Py_XSETREF(owner, PyDict_Copy(keywords));
    return owner ? Py_NewRef(Py_None) : NULL;
}

void raise_error(portile_status status, const char *sentence)
{
    /* As bytes, because a driver's words may be in any encoding. */
    PyObject *error = PyObject_CallFunction(hooks.make_error, "iy", (int)status, sentence);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}

bool succeeded(portile_status status)
{
    if (status != PORTILE_OK)
        raise_error(status, portile_last_error());
    return status == PORTILE_OK;
}

bool read_dtype(PyObject *dtype, const char *name, int32_t *code)
{
    PyObject *number = PyObject_CallFunction(hooks.dtype_code, "Os", dtype, name);
    if (!number)
        return false;
    *code = (int32_t)PyLong_AsLong(number);
    Py_DECREF(number);
    return true;
}

bool read_optional_dtype(PyObject *dtype, const char *name, int32_t *code)
{
    *code = 0;
    return dtype == Py_None || read_dtype(dtype, name, code);
}

bool read_float(PyObject *number, const char *name, float *value)
{
    PyObject *plain = PyFloat_Check(number) || PyLong_Check(number)
                          ? Py_NewRef(number)
                          : PyObject_CallFunction(hooks.to_number, "Os", number, name);
    if (!plain)
        return false;
    const double wide = PyFloat_AsDouble(plain);
    Py_DECREF(plain);
    if (PyErr_Occurred() || (isfinite(wide) && fabs(wide) > FLT_MAX)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "%s is too large for float32", name);
        return false;
    }
    *value = (float)wide;
    return true;
}

bool read_precision(PyObject *name, int32_t *precision)
{
    static const char *const names[] = {[PORTILE_PRECISION_DEFAULT] = "default",
                                        [PORTILE_PRECISION_IEEE] = "ieee",
                                        [PORTILE_PRECISION_TF32] = "tf32"};
    const bool is_text = PyUnicode_Check(name);
    for (*precision = 0; is_text && *precision <= PORTILE_PRECISION_TF32; ++*precision) {
        if (PyUnicode_CompareWithASCIIString(name, names[*precision]) == 0)
            return true;
    }
    PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                 "precision is %R; it must be 'default', 'ieee' or 'tf32'", name);
    return false;
}
