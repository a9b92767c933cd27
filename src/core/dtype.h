/* The table of element types. A new type is a constant in portile.h and a row here. */
#ifndef PTL_DTYPE_H
#define PTL_DTYPE_H

#include <portile/portile.h>

#include <stdbool.h>

/* How an element's bits are read. The numbers are DLPack's type codes. */
typedef enum ptl_dtype_kind {
    PTL_INTEGER = 0,
    PTL_IEEE_FLOAT = 2,
    PTL_BRAIN_FLOAT = 4,
    PTL_BOOLEAN = 6
} ptl_dtype_kind;

/* Indexed by portile_dtype; row 0 is no type. The table stands in this header so that a kernel
 * which is compiled for one type gets its size as a constant. */
static const struct {
    int size; /* in bytes, a power of two */
    ptl_dtype_kind kind;
    char name[8];
    char python_name[16]; /* in NumPy and PyTorch */
} ptl_dtypes[] = {
    [PORTILE_F32] = {4, PTL_IEEE_FLOAT, "f32", "float32"},
    [PORTILE_F16] = {2, PTL_IEEE_FLOAT, "f16", "float16"},
    [PORTILE_BF16] = {2, PTL_BRAIN_FLOAT, "bf16", "bfloat16"},
    [PORTILE_I32] = {4, PTL_INTEGER, "i32", "int32"},
    [PORTILE_BOOL] = {1, PTL_BOOLEAN, "bool", "bool"},
};

/* For messages. */
#define PTL_DTYPE_CONSTANTS "PORTILE_F32, PORTILE_F16, PORTILE_BF16, PORTILE_I32 and PORTILE_BOOL"

static inline bool ptl_is_dtype(portile_dtype dtype)
{
    return dtype > 0 && dtype < (portile_dtype)(sizeof ptl_dtypes / sizeof *ptl_dtypes);
}

static inline int ptl_dtype_size(portile_dtype dtype)
{
    return ptl_dtypes[dtype].size;
}

static inline bool ptl_dtype_is_float(portile_dtype dtype)
{
    return ptl_dtypes[dtype].kind == PTL_IEEE_FLOAT || ptl_dtypes[dtype].kind == PTL_BRAIN_FLOAT;
}

#endif
