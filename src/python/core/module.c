/* portile._core, the compiled half of the package. */
#define PTL_PY_IMPORTS_NUMPY
#include "functions.h"
#include "hooks.h"
#include "src/core/dtype.h"
#include "tensor.h"
#include "views.h"

/* Python calls each function by the signature that its flags name. */
#define FUNCTION(name, flags) {#name, (PyCFunction)(void (*)(void))py_##name, flags, NULL},
#define OPERATION(name) FUNCTION(name, METH_FASTCALL)

/* Each type's code, short name and name in NumPy. */
PyObject *py_list_dtypes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *list = PyList_New(0);
    for (portile_dtype dtype = 1; list && ptl_is_dtype(dtype); dtype++) {
        PyObject *row =
            Py_BuildValue("iss", dtype, ptl_dtypes[dtype].name, ptl_dtypes[dtype].python_name);
        if (!row || PyList_Append(list, row) < 0)
            Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static PyMethodDef functions[] = {FUNCTION(set_hooks, METH_VARARGS | METH_KEYWORDS)
                                      PTL_PY_HELPERS(FUNCTION) PTL_PY_OPERATIONS(OPERATION){0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "portile._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    import_array();
    add_views(&tensor_base_type);
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &tensor_base_type) < 0 ||
                   PyModule_AddStringConstant(module, "version", portile_version()) < 0))
        Py_CLEAR(module);
    return module;
}
