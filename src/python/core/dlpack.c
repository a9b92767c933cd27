#include "dlpack.h"

#include "hooks.h"

/* The parts of DLPack's binary interface that a reader of host memory needs. */
enum { MEMORY_CPU = 1, MEMORY_CUDA_PINNED = 3, MEMORY_ROCM_PINNED = 11 };
enum { KIND_INT, KIND_UINT, KIND_FLOAT, KIND_OPAQUE, KIND_BFLOAT, KIND_COMPLEX, KIND_BOOL, KINDS };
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

PyObject *py_lacks_version(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    return PyBool_FromLong(PyCapsule_IsValid(capsule, "dltensor"));
}

static const dlpack_tensor *unwrap(const operand *self, PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const dlpack_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed || managed->major != 1) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "%s's __dlpack__ gave no capsule of DLPack 0.x or 1.x",
                     self->name);
        return NULL;
    }
    if (self->is_output && managed->flags & (FLAG_READ_ONLY | FLAG_IS_COPY)) {
        PyErr_Format(PyExc_ValueError, "%s is read-only", self->name);
        return NULL;
    }
    return &managed->tensor;
}

static bool read_element_type(operand *self, const dlpack_tensor *source)
{
    int32_t *dtype = &self->view.dtype;
    if (source->lanes == 1 && source->kind == KIND_FLOAT && source->bits == 32)
        *dtype = PORTILE_F32;
    else if (source->lanes == 1 && source->kind == KIND_FLOAT && source->bits == 16)
        *dtype = PORTILE_F16;
    else if (source->lanes == 1 && source->kind == KIND_BFLOAT && source->bits == 16)
        *dtype = PORTILE_BF16;
    if (*dtype)
        return true;

    /* The hook words the refusal, as it does for NumPy's types. */
    static const char *const kinds[KINDS] = {"int",    "uint",    "float", "opaque",
                                             "bfloat", "complex", "bool"};
    PyObject *name = PyUnicode_FromFormat("%s%s%d", source->lanes == 1 ? "" : "vectors of ",
                                          source->kind < KINDS ? kinds[source->kind] : "minifloat",
                                          (int)source->bits);
    const bool is_known = name && read_dtype(name, self->name, dtype);
    Py_XDECREF(name);
    return is_known;
}

bool dlpack_describe(operand *self, PyObject *capsule)
{
    const dlpack_tensor *source = unwrap(self, capsule);
    if (!source)
        return false;
    if (source->memory_kind != MEMORY_CPU && source->memory_kind != MEMORY_CUDA_PINNED &&
        source->memory_kind != MEMORY_ROCM_PINNED) {
        PyErr_Format(PyExc_TypeError, "%s is not in host memory; copy it to the CPU first",
                     self->name);
        return false;
    }
    if (!read_element_type(self, source) || !operand_set_rank(self, source->rank))
        return false;
    self->first = source->data ? source->data + source->byte_offset : NULL;
    uint64_t row_major = 1;
    for (int axis = source->rank - 1; axis >= 0; axis--) {
        self->view.shape[axis] = source->shape[axis];
        self->view.strides[axis] = source->strides ? source->strides[axis] : (int64_t)row_major;
        row_major *= (uint64_t)source->shape[axis];
    }
    return true;
}
