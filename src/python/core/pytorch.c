#include "pytorch.h"

#include "dlpack.h"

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
    PyObject *forward_ad, *to_dlpack;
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

static bool is_plain(PyObject *given)
{
    const PyObject *type = (PyObject *)Py_TYPE(given);
    return (type == torch.tensor_type || type == torch.parameter_type) && is_plain_mode() &&
           equals(PyObject_GetAttr(given, names.is_cpu), true) &&
           (equals(PyObject_GetAttr(given, names.requires_grad), false) ||
            equals(PyObject_CallNoArgs(torch.is_grad_enabled), false)) &&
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
