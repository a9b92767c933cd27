#include "dlpack.h"

#include "functions.h"
#include "hooks.h"
#include "src/check/view.h"
#include "src/handles.h"
#include "tensor.h"

#include <stdlib.h>

/* The parts of DLPack's binary interface that concern host memory. */
enum { MEMORY_CPU = 1, MEMORY_CUDA_PINNED = 3, MEMORY_ROCM_PINNED = 11 };
enum { KINDS = 7 };
enum { FLAG_READ_ONLY = 1, FLAG_IS_COPY = 2 };

typedef struct dlpack_tensor {
    char *data;
    int32_t memory_kind, device_index;
    int32_t rank;
    uint8_t kind, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* NULL for row-major */
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(void *);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

typedef struct dlpack_unversioned {
    dlpack_tensor tensor;
    void *context;
    void (*deleter)(void *);
} dlpack_unversioned;

/* Whether this is a capsule from before DLPack 1.0, which has no flags. */
PyObject *py_lacks_version(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return PyBool_FromLong(PyCapsule_IsValid(capsule, "dltensor"));
}

static const dlpack_tensor *unwrap(PyObject *capsule, const char *name, bool is_output)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const dlpack_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed || managed->major != 1) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "%s's __dlpack__ gave no capsule of DLPack 0.x or 1.x", name);
        return NULL;
    }
    if (is_output && managed->flags & (FLAG_READ_ONLY | FLAG_IS_COPY)) {
        PyErr_Format(PyExc_ValueError, "%s is read-only", name);
        return NULL;
    }
    return &managed->tensor;
}

static bool has_type(const dlpack_tensor *source, portile_dtype dtype)
{
    return source->lanes == 1 && source->kind == ptl_dtypes[dtype].kind &&
           source->bits == 8 * ptl_dtype_size(dtype);
}

static bool read_element_type(const dlpack_tensor *source, const char *name, unsigned role,
                              int32_t *dtype)
{
    for (*dtype = 1; ptl_is_dtype(*dtype); ++*dtype) {
        if (has_type(source, *dtype))
            return true;
    }

    /* The hook words the refusal, as it does for NumPy's types. */
    static const char *const kinds[KINDS] = {"int",    "uint",    "float", "opaque",
                                             "bfloat", "complex", "bool"};
    PyObject *type = PyUnicode_FromFormat("%s%s%d", source->lanes == 1 ? "" : "vectors of ",
                                          source->kind < KINDS ? kinds[source->kind] : "minifloat",
                                          (int)source->bits);
    const bool is_known = type && read_dtype(type, name, role, dtype);
    Py_XDECREF(type);
    return is_known;
}

bool dlpack_describe(PyObject *capsule, const char *name, unsigned role, portile_tensor *view,
                     char **first)
{
    const dlpack_tensor *source = unwrap(capsule, name, role & PTL_WRITTEN);
    if (!source)
        return false;
    if (source->memory_kind != MEMORY_CPU && source->memory_kind != MEMORY_CUDA_PINNED &&
        source->memory_kind != MEMORY_ROCM_PINNED) {
        PyErr_Format(PyExc_TypeError, "%s is not in host memory; copy it to the CPU first", name);
        return false;
    }
    if (!read_element_type(source, name, role, &view->dtype) || !set_rank(view, name, source->rank))
        return false;
    *first = source->data ? source->data + source->byte_offset : NULL;
    uint64_t row_major = 1;
    for (int axis = source->rank - 1; axis >= 0; axis--) {
        view->shape[axis] = source->shape[axis];
        view->strides[axis] = source->strides ? source->strides[axis] : (int64_t)row_major;
        row_major *= (uint64_t)source->shape[axis];
    }
    return true;
}

bool dlpack_holds_i32(PyObject *capsule)
{
    const dlpack_tensor *source = unwrap(capsule, "a tensor", false);
    return source && has_type(source, PORTILE_I32);
}

bool dlpack_ends_before(PyObject *capsule, uintptr_t end)
{
    const dlpack_tensor *source = unwrap(capsule, "a tensor", false);
    if (!source)
        return false;
    uint64_t elements = 1;
    for (int axis = 0; axis < source->rank; axis++) {
        const uint64_t stride = source->strides ? (uint64_t)source->strides[axis] : elements;
        elements += (uint64_t)(source->shape[axis] - 1) * stride;
    }
    const uint64_t bytes = elements * source->lanes * source->bits / 8;
    return (uintptr_t)source->data + source->byte_offset + bytes <= end;
}

/* It holds no Python object, as a consumer may delete it on any thread, or after Python has ended.
 */
typedef struct exported {
    union {
        dlpack_unversioned old;
        dlpack_versioned current;
    } managed;
    portile_tensor view;
} exported;

static void delete_export(void *managed)
{
    exported *self = managed;
    portile_buffer_release(self->view.buffer);
    free(self);
}

/* A consumer renames the capsule when it takes over. */
static void destroy_capsule(PyObject *capsule)
{
    const char *name = PyCapsule_GetName(capsule);
    if (strncmp(name, "used_", strlen("used_")) != 0)
        delete_export(PyCapsule_GetPointer(capsule, name));
}

/* The tensor must be on "cpu". */
PyObject *py_export_dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    tensor_object *given = NULL;
    int is_versioned = 0;
    int is_copy = 0;
    if (!PyArg_ParseTuple(args, "O!pp", &tensor_base_type, &given, &is_versioned, &is_copy))
        return NULL;
    exported *self = calloc(1, sizeof *self);
    if (!self)
        return PyErr_NoMemory();
    portile_tensor *view = &self->view;
    *view = given->view;
    portile_buffer_retain(view->buffer);
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] <= 1)
            view->strides[axis] = 1;
    }

    const int size = portile_dtype_size(view->dtype);
    char *start = view->buffer->memory.handle;
    const dlpack_tensor tensor = {.data = start ? start + view->offset * size : NULL,
                                  .memory_kind = MEMORY_CPU,
                                  .rank = view->rank,
                                  .kind = (uint8_t)ptl_dtypes[view->dtype].kind,
                                  .bits = (uint8_t)(8 * size),
                                  .lanes = 1,
                                  .shape = view->shape,
                                  .strides = view->strides};
    if (is_versioned)
        self->managed.current = (dlpack_versioned){.major = 1,
                                                   .deleter = delete_export,
                                                   .flags = is_copy ? FLAG_IS_COPY : 0,
                                                   .tensor = tensor};
    else
        self->managed.old = (dlpack_unversioned){.tensor = tensor, .deleter = delete_export};
    PyObject *capsule =
        PyCapsule_New(self, is_versioned ? "dltensor_versioned" : "dltensor", destroy_capsule);
    if (!capsule)
        delete_export(self);
    return capsule;
}
