#include "pytorch.h"

#include "dlpack.h"
#include "functions.h"
#include "hooks.h"

#define NAMES(X) \
    X(_current_level) X(data_ptr) X(is_cpu) X(is_neg) X(nbytes) X(requires_grad) X(untyped_storage)

static struct {
#define DECLARE(name) PyObject *(name);
    NAMES(DECLARE)
#undef DECLARE
} names;

static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *count_dispatch_modes, *has_function_mode, *is_jit_tracing, *is_grad_enabled;
    PyObject *is_autocasting, *is_transforming, *forward_ad, *to_dlpack;
    bool is_found;
} torch;

static bool find(PyObject **found, const char *module_name, const char *name)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    Py_XSETREF(*found, module ? PyObject_GetAttrString(module, name) : NULL);
    return *found != NULL;
}

/* This never imports PyTorch. */
static bool find_torch(void)
{
    if (torch.is_found)
        return true;
    torch.is_found =
        find(&torch.tensor_type, "torch", "Tensor") &&
        find(&torch.parameter_type, "torch.nn", "Parameter") &&
        find(&torch.count_dispatch_modes, "torch._C", "_len_torch_dispatch_stack") &&
        find(&torch.has_function_mode, "torch._C", "_is_torch_function_mode_enabled") &&
        find(&torch.is_jit_tracing, "torch._C", "_is_tracing") &&
        find(&torch.is_autocasting, "torch._C", "_is_any_autocast_enabled") &&
        find(&torch.is_transforming, "torch._C", "_are_functorch_transforms_active") &&
        find(&torch.is_grad_enabled, "torch", "is_grad_enabled") &&
        find(&torch.forward_ad, "torch.autograd", "forward_ad") &&
        find(&torch.to_dlpack, "torch.utils.dlpack", "to_dlpack");
#define INTERN(name) \
    torch.is_found = torch.is_found && (names.name = PyUnicode_InternFromString(#name));
    NAMES(INTERN)
#undef INTERN
    return torch.is_found;
}

/* Takes over an integer or a bool. A failure equals nothing, and is left to the slow path. */
static bool equals(PyObject *answer, long expected)
{
    const bool is_equal = answer && PyLong_AsLong(answer) == expected && !PyErr_Occurred();
    Py_XDECREF(answer);
    PyErr_Clear();
    return is_equal;
}

static bool is_plain_mode(void)
{
    return equals(PyObject_CallNoArgs(torch.count_dispatch_modes), 0) &&
           equals(PyObject_CallNoArgs(torch.has_function_mode), false) &&
           equals(PyObject_CallNoArgs(torch.is_jit_tracing), false) &&
           equals(PyObject_GetAttr(torch.forward_ad, names._current_level), -1);
}

/* Takes over the answer. 0 if there is none. */
static uintptr_t as_number(PyObject *answer)
{
    const size_t number = answer ? PyLong_AsSize_t(answer) : 0;
    Py_XDECREF(answer);
    return PyErr_Occurred() ? 0 : number;
}

/* 0 for a tensor with no memory. A storage can be resized under its tensors. */
static uintptr_t end_of_storage(PyObject *tensor)
{
    PyObject *storage = PyObject_CallMethodNoArgs(tensor, names.untyped_storage);
    const uintptr_t start =
        storage ? as_number(PyObject_CallMethodNoArgs(storage, names.data_ptr)) : 0;
    const uintptr_t bytes = start ? as_number(PyObject_CallMethodNoArgs(storage, names.nbytes)) : 0;
    Py_XDECREF(storage);
    return bytes ? start + bytes : 0;
}

static bool has_plain_type(PyObject *given)
{
    const PyObject *type = (PyObject *)Py_TYPE(given);
    return type == torch.tensor_type || type == torch.parameter_type;
}

static bool wants_gradient(PyObject *tensor)
{
    return !equals(PyObject_GetAttr(tensor, names.requires_grad), false) &&
           !equals(PyObject_CallNoArgs(torch.is_grad_enabled), false);
}

static bool is_plain(PyObject *given)
{
    return has_plain_type(given) && is_plain_mode() &&
           equals(PyObject_GetAttr(given, names.is_cpu), true) && !wants_gradient(given) &&
           equals(PyObject_CallMethodNoArgs(given, names.is_neg), false);
}

PyObject *export_if_plain(PyObject *given)
{
    const uintptr_t end = find_torch() && is_plain(given) ? end_of_storage(given) : 0;
    PyObject *capsule = end ? PyObject_CallOneArg(torch.to_dlpack, given) : NULL;
    if (capsule && !dlpack_ends_before(capsule, end))
        Py_CLEAR(capsule);
    PyErr_Clear();
    return capsule;
}

/* Most arguments are settled here, without a look for PyTorch. */
static bool is_torch_tensor(PyObject *given)
{
    if (!PyType_HasFeature(Py_TYPE(given), Py_TPFLAGS_HEAPTYPE) ||
        Py_IS_TYPE(given, (PyTypeObject *)hooks.tensor_type))
        return false;
    if (find_torch())
        return PyObject_TypeCheck(given, (PyTypeObject *)torch.tensor_type);
    PyErr_Clear();
    return false;
}

/* Whether the arguments have a tensor whose operations a tracer, mode, transform or subclass, or
 * autocast, has to see. */
static bool is_watched(PyObject *const *args, Py_ssize_t count)
{
    bool has_tensor = false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!is_torch_tensor(args[i]))
            continue;
        if (!has_plain_type(args[i]))
            return true;
        has_tensor = true;
    }
    return has_tensor &&
           !(is_plain_mode() && equals(PyObject_CallNoArgs(torch.is_autocasting), false) &&
             equals(PyObject_CallNoArgs(torch.is_transforming), false));
}

PyObject *py_is_watched(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    return PyBool_FromLong(is_watched(args, count));
}

PyObject *py_is_autocasting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(find_torch() && equals(PyObject_CallNoArgs(torch.is_autocasting), true));
}

static PyObject *call_or_detour(PyObject *pair, PyObject *const *args, Py_ssize_t count)
{
    bool needs_detour = is_watched(args, count);
    for (Py_ssize_t i = 0; i < count && !needs_detour; i++)
        needs_detour = is_torch_tensor(args[i]) && wants_gradient(args[i]);
    if (needs_detour) {
        PyObject *result = PyObject_Vectorcall(PyTuple_GET_ITEM(pair, 1), args, count, NULL);
        if (result != Py_None)
            return result;
        Py_DECREF(result);
    }
    return PyObject_Vectorcall(PyTuple_GET_ITEM(pair, 0), args, count, NULL);
}

/* Makes a function that calls `operation`. If a tensor is watched or wants a gradient, it first
 * gives the same arguments to `detour`, whose result stands unless it is None. */
PyObject *py_with_detour(PyObject *module, PyObject *operation_and_detour)
{
    static PyMethodDef definition = {"operation", (PyCFunction)(void (*)(void))call_or_detour,
                                     METH_FASTCALL, NULL};
    PyObject *name = expect_arguments(PyTuple_GET_SIZE(operation_and_detour), 2)
                         ? PyModule_GetNameObject(module)
                         : NULL;
    PyObject *function = name ? PyCFunction_NewEx(&definition, operation_and_detour, name) : NULL;
    Py_XDECREF(name);
    return function;
}
