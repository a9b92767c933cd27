#include "blocksparse.h"

#include "call.h"
#include "devices.h"
#include "hooks.h"

enum { AXIS_Z, AXIS_HEAD, AXIS_ROW, AXIS_COL, RANK };

static const char capsule_name[] = "portile.layout";

typedef struct sized_layout {
    portile_layout *handle;
    int64_t heads, rows, cols; /* rows and columns in elements */
    int block;
} sized_layout;

typedef struct sparse_product {
    PyObject *layouts; /* maps a device's handle to its layout's capsule */
    PyObject *capsule;
    const sized_layout *layout;
    int mode;
    portile_blocksparse_matmul_options options;
} sparse_product;

static void free_layout(sized_layout *layout)
{
    portile_layout_release(layout->handle);
    PyMem_Free(layout);
}

static void destroy_capsule(PyObject *capsule)
{
    free_layout(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *py_create_layout(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *handle = NULL;
    PyArrayObject *mask = NULL;
    int block = 0;
    if (!PyArg_ParseTuple(args, "OO!i", &handle, &PyArray_Type, &mask, &block))
        return NULL;
    portile_device *device = device_of(handle);
    if (!device)
        return NULL;
    if (PyArray_NDIM(mask) != 3 || PyArray_TYPE(mask) != NPY_UINT8 || !PyArray_ISCARRAY_RO(mask))
        return PyErr_Format(PyExc_TypeError, "mask must be a row-major 3-D array of uint8");
    sized_layout *layout = PyMem_Calloc(1, sizeof *layout);
    if (!layout)
        return PyErr_NoMemory();

    const npy_intp *shape = PyArray_DIMS(mask);
    portile_status status;
    WITHOUT_GIL(status = portile_layout_create(device, PyArray_DATA(mask), shape[0], shape[1],
                                               shape[2], block, &layout->handle));
    PyObject *capsule =
        succeeded(status) ? PyCapsule_New(layout, capsule_name, destroy_capsule) : NULL;
    if (!capsule) {
        free_layout(layout);
        return NULL;
    }
    *layout = (sized_layout){layout->handle, shape[0], shape[1] * block, shape[2] * block, block};
    return capsule;
}

static bool find_layout(call *self)
{
    sparse_product *product = self->options;
    product->capsule = PyObject_GetItem(product->layouts, self->device);
    if (product->capsule)
        product->layout = PyCapsule_GetPointer(product->capsule, capsule_name);
    return product->layout != NULL;
}

static int64_t heads_in(const sized_layout *layout, const portile_tensor *input, bool is_sparse)
{
    const int64_t nnz = portile_layout_nnz(layout->handle);
    if (!is_sparse)
        return input->shape[AXIS_HEAD];
    return nnz > 0 ? input->shape[AXIS_HEAD] / nnz : 0;
}

static int64_t stored_length(const sized_layout *layout, const portile_tensor *input,
                             bool is_sparse, bool of_columns)
{
    if (is_sparse)
        return of_columns ? layout->cols : layout->rows;
    return input->shape[of_columns ? AXIS_COL : AXIS_ROW];
}

static bool shape_result(const call *self, portile_tensor *result)
{
    const sparse_product *product = self->options;
    const sized_layout *layout = product->layout;
    const portile_tensor *a = &self->operands[0].view;
    const portile_tensor *b = &self->operands[1].view;
    result->rank = RANK;
    if (a->rank != RANK || b->rank != RANK)
        return true;

    const bool a_is_sparse = product->mode == PORTILE_DSD;
    const bool b_is_sparse = product->mode == PORTILE_DDS;
    int64_t *shape = result->shape;
    shape[AXIS_Z] = a->shape[AXIS_Z] == 1 ? b->shape[AXIS_Z] : a->shape[AXIS_Z];
    /* A layout of one head serves as many as the inputs have. */
    const int64_t input_heads =
        Py_MAX(heads_in(layout, a, a_is_sparse), heads_in(layout, b, b_is_sparse));
    if (product->mode == PORTILE_SDD) {
        if (__builtin_mul_overflow(portile_layout_nnz(layout->handle),
                                   layout->heads == 1 ? input_heads : 1, &shape[AXIS_HEAD]))
            shape[AXIS_HEAD] = 0;
        shape[AXIS_ROW] = shape[AXIS_COL] = layout->block;
        return true;
    }
    const portile_blocksparse_matmul_options *options = &product->options;
    const int64_t m = stored_length(layout, a, a_is_sparse, options->trans_a);
    const int64_t n = stored_length(layout, b, b_is_sparse, !options->trans_b);
    shape[AXIS_HEAD] = layout->heads == 1 ? input_heads : layout->heads;
    shape[AXIS_ROW] = options->trans_c ? n : m;
    shape[AXIS_COL] = options->trans_c ? m : n;
    return true;
}

static portile_status run(const call *self, portile_device *device, const portile_tensor *views)
{
    const sparse_product *product = self->options;
    return portile_blocksparse_matmul(device, product->layout->handle,
                                      (portile_blocksparse_mode)product->mode, &views[0], &views[1],
                                      &views[2], &product->options);
}

PyObject *py_blocksparse_matmul(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const operation matmul = {.function = "portile_blocksparse_matmul",
                                     .input_count = 2,
                                     .input_names = {"a", "b"},
                                     .prepare = find_layout,
                                     .shape_result = shape_result,
                                     .run = run};
    sparse_product product = {.options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT};
    PyObject *common[4];
    if (!PyArg_ParseTuple(args, "OOOOOi(ppp)", &common[0], &common[1], &common[2], &common[3],
                          &product.layouts, &product.mode, &product.options.trans_a,
                          &product.options.trans_b, &product.options.trans_c))
        return NULL;
    PyObject *result = call_run(&(call){.kind = &matmul, .options = &product}, common);
    Py_XDECREF(product.capsule);
    return result;
}
