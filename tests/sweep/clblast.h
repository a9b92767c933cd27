/* CLBlast's GEMM, loaded at run time so that nothing needs CLBlast to build. */
#ifndef SWEEP_CLBLAST_H
#define SWEEP_CLBLAST_H

#include "src/core/system.h"

#include <portile/portile.h>

#include <stdbool.h>

#define CLBLAST_LIBRARY PTL_BY_SYSTEM("libclblast.so.1", "libclblast.dylib", "clblast.dll")

/* The CLBlast statuses that callers tell apart. */
enum {
    CLBLAST_SUCCESS = 0,
    CLBLAST_NOT_IMPLEMENTED = -1024, /* also: no CLBlast, bf16, or not an OpenCL device */
    CLBLAST_NO_HALF_PRECISION = -2045
};

/* A batch of row-major matrices. Everything counts elements. */
typedef struct clblast_matrix {
    portile_buffer *buffer;
    int64_t offset;
    int64_t leading; /* from one stored row to the next */
    int64_t batch_stride;
    bool transposed; /* never c */
} clblast_matrix;

/* c (m x n) = alpha * a (m x k) * b (k x n) + beta*c, `batches` times. */
typedef struct clblast_product {
    portile_dtype dtype; /* of all three: f32 or f16 */
    int64_t m, n, k, batches;
    float alpha, beta;
    clblast_matrix a, b, c;
    bool is_column_major;    /* all three are, instead */
    portile_buffer *scratch; /* optional, for a single product; else CLBlast makes its own */
} clblast_product;

bool clblast_available(void);

/* CLBlast would otherwise do this at exit, when a driver may have shut down: Oclgrind has. */
void clblast_release_programs(void);

/* Queues the product on the device's own queue, and returns CLBlast's status. */
int clblast_gemm(portile_device *device, const clblast_product *product);

#endif
