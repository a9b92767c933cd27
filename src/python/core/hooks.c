#include "hooks.h"

#include "functions.h"
#include "src/check/view.h"

#include <float.h>
#include <math.h>

hook_table hooks;

static bool read_hook(PyObject *keywords, const char *name, PyObject **hook)
{
    Py_XSETREF(*hook, PyMapping_GetItemString(keywords, name));
    return *hook != NULL;
}

PyObject *py_set_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args), PyObject *keywords)
{
    bool is_read = true;
#define READ(name) is_read = is_read && read_hook(keywords, #name, &hooks.name);
    PTL_PY_HOOKS(READ)
#undef READ
    return is_read ? Py_NewRef(Py_None) : NULL;
}

bool expect_arguments(Py_ssize_t count, Py_ssize_t expected)
{
    if (count != expected)
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", expected, count);
    return count == expected;
}

bool returned(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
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

/* As _dtypes.py names it. */
static const char *use_of(unsigned role)
{
    if (role & PTL_ANY_TYPE)
        return "any";
    if (role & PTL_TABLE)
        return "table";
    return role & PTL_MASK ? "mask" : "float";
}

bool read_dtype(PyObject *dtype, const char *name, unsigned role, int32_t *code)
{
    PyObject *number = PyObject_CallFunction(hooks.dtype_code, "Oss", dtype, name, use_of(role));
    if (!number)
        return false;
    *code = (int32_t)PyLong_AsLong(number);
    Py_DECREF(number);
    return true;
}

bool read_optional_dtype(PyObject *dtype, const char *name, int32_t *code)
{
    *code = 0;
    return dtype == Py_None || read_dtype(dtype, name, 0, code);
}

bool check_option(PyObject *value, const char *name)
{
    return PyLong_Check(value) ||
           returned(PyObject_CallFunction(hooks.check_option, "Os", value, name));
}

bool read_flag(PyObject *value, const char *name, int32_t *flag)
{
    *flag = check_option(value, name) ? PyObject_IsTrue(value) : -1;
    return *flag >= 0;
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

bool read_query_offset(PyObject *number, int64_t *offset)
{
    if (!check_option(number, "query_offset"))
        return false;
    if (!PyIndex_Check(number)) {
        PyErr_Format(PyExc_TypeError, "query_offset is %R; it must be an integer", number);
        return false;
    }
    *offset = PyNumber_AsSsize_t(number, NULL);
    if (*offset == PY_SSIZE_T_MAX || *offset == PY_SSIZE_T_MIN)
        PyErr_SetString(PyExc_ValueError, "query_offset is too far from 0");
    return !PyErr_Occurred();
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
