/* portile._core, the compiled half of the package. */
#define PTL_PY_IMPORTS_NUMPY
#include "devices.h"
#include "dlpack.h"
#include "hooks.h"
#include "layout.h"
#include "opencl.h"
#include "ops/blocksparse.h"
#include "ops/dense.h"
#include "ops/softmax.h"
#include "tensor.h"
#include "transfer.h"

/* Python calls each function by the signature that its flags name. */
#define FUNCTION(name, flags) {#name, (PyCFunction)(void (*)(void))py_##name, flags, NULL}

static PyMethodDef functions[] = {FUNCTION(set_hooks, METH_VARARGS | METH_KEYWORDS),
                                  FUNCTION(list_devices, METH_NOARGS),
                                  FUNCTION(open_device, METH_VARARGS),
                                  FUNCTION(describe_device, METH_O),
                                  FUNCTION(is_lost, METH_O),
                                  FUNCTION(is_forked, METH_NOARGS),
                                  FUNCTION(wait, METH_O),
                                  FUNCTION(wrap_queue, METH_O),
                                  FUNCTION(wrap_buffer, METH_VARARGS),
                                  FUNCTION(lacks_version, METH_O),
                                  FUNCTION(outline, METH_VARARGS),
                                  FUNCTION(upload, METH_VARARGS),
                                  FUNCTION(download, METH_VARARGS),
                                  FUNCTION(add, METH_FASTCALL),
                                  FUNCTION(copy, METH_FASTCALL),
                                  FUNCTION(matmul, METH_FASTCALL),
                                  FUNCTION(k_cross_mm, METH_FASTCALL),
                                  FUNCTION(taylor_attention, METH_FASTCALL),
                                  FUNCTION(read_masking, METH_O),
                                  FUNCTION(softmax, METH_FASTCALL),
                                  FUNCTION(softmax_backward, METH_FASTCALL),
                                  FUNCTION(create_layout, METH_VARARGS),
                                  FUNCTION(blocksparse_matmul, METH_FASTCALL),
                                  FUNCTION(blocksparse_matmul_backward, METH_FASTCALL),
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "portile._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, &tensor_base_type) < 0 ||
                   PyModule_AddStringConstant(module, "version", portile_version()) < 0))
        Py_CLEAR(module);
    return module;
}
