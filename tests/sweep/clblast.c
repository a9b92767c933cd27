#include "clblast.h"

#include "numbers.h"

#include <portile/opencl.h>

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, AS_STORED = 111, TRANSPOSED = 112 };

#define SINGLE_PARAMETERS(scalar)                                                                  \
    int, int, int, size_t, size_t, size_t, scalar, cl_mem, size_t, size_t, cl_mem, size_t, size_t, \
        scalar, cl_mem, size_t, size_t, cl_command_queue *, cl_event *
#define BATCHED_PARAMETERS(scalar)                                                                 \
    int, int, int, size_t, size_t, size_t, scalar, cl_mem, size_t, size_t, size_t, cl_mem, size_t, \
        size_t, size_t, scalar, cl_mem, size_t, size_t, size_t, size_t, cl_command_queue *,        \
        cl_event *

static struct {
    int (*sgemm)(SINGLE_PARAMETERS(float), cl_mem);
    int (*hgemm)(SINGLE_PARAMETERS(cl_half), cl_mem);
    int (*sgemm_batched)(BATCHED_PARAMETERS(float));
    int (*hgemm_batched)(BATCHED_PARAMETERS(cl_half));
    int (*clear_cache)(void);
} api;

static void load_library(void)
{
    void *library = ptl_open_library(CLBLAST_LIBRARY);
    ptl_bind_symbol(library, "CLBlastSgemmWithTempBuffer", (void *)&api.sgemm);
    ptl_bind_symbol(library, "CLBlastHgemmWithTempBuffer", (void *)&api.hgemm);
    ptl_bind_symbol(library, "CLBlastSgemmStridedBatched", (void *)&api.sgemm_batched);
    ptl_bind_symbol(library, "CLBlastHgemmStridedBatched", (void *)&api.hgemm_batched);
    ptl_bind_symbol(library, "CLBlastClearCache", (void *)&api.clear_cache);
}

bool clblast_available(void)
{
    static ptl_once once = PTL_ONCE_INIT;
    ptl_run_once(&once, load_library);
    return api.sgemm && api.hgemm && api.sgemm_batched && api.hgemm_batched && api.clear_cache;
}

void clblast_release_programs(void)
{
    if (api.clear_cache)
        (void)api.clear_cache();
}

/* A matrix in CLBlast's own types. */
typedef struct operand {
    cl_mem memory;
    size_t offset, leading, stride;
    int order;
} operand;

static bool convert(const clblast_matrix *matrix, operand *converted)
{
    *converted =
        (operand){NULL, (size_t)matrix->offset, (size_t)matrix->leading,
                  (size_t)matrix->batch_stride, matrix->transposed ? TRANSPOSED : AS_STORED};
    return portile_cl_get_buffer(matrix->buffer, &converted->memory) == PORTILE_OK;
}

int clblast_gemm(portile_device *device, const clblast_product *product)
{
    cl_command_queue queue;
    operand a;
    operand b;
    operand c;
    if (!clblast_available() || product->dtype == PORTILE_BF16 ||
        portile_cl_get_queue(device, &queue) != PORTILE_OK || !convert(&product->a, &a) ||
        !convert(&product->b, &b) || !convert(&product->c, &c))
        return CLBLAST_NOT_IMPLEMENTED;

    cl_mem scratch = NULL;
    if (product->scratch && portile_cl_get_buffer(product->scratch, &scratch) != PORTILE_OK)
        return CLBLAST_NOT_IMPLEMENTED;
    const int layout = product->is_column_major ? COLUMN_MAJOR : ROW_MAJOR;
    const size_t m = (size_t)product->m;
    const size_t n = (size_t)product->n;
    const size_t k = (size_t)product->k;
    const size_t batches = (size_t)product->batches;
    const cl_half half_alpha = (cl_half)sweep_encode(PORTILE_F16, product->alpha);
    const cl_half half_beta = (cl_half)sweep_encode(PORTILE_F16, product->beta);

    /* A single product takes the plain routine, as CLBlast's own users would. */
    if (batches == 1 && product->dtype == PORTILE_F32)
        return api.sgemm(layout, a.order, b.order, m, n, k, product->alpha, a.memory, a.offset,
                         a.leading, b.memory, b.offset, b.leading, product->beta, c.memory,
                         c.offset, c.leading, &queue, NULL, scratch);
    if (batches == 1)
        return api.hgemm(layout, a.order, b.order, m, n, k, half_alpha, a.memory, a.offset,
                         a.leading, b.memory, b.offset, b.leading, half_beta, c.memory, c.offset,
                         c.leading, &queue, NULL, scratch);
    if (product->dtype == PORTILE_F32)
        return api.sgemm_batched(layout, a.order, b.order, m, n, k, product->alpha, a.memory,
                                 a.offset, a.leading, a.stride, b.memory, b.offset, b.leading,
                                 b.stride, product->beta, c.memory, c.offset, c.leading, c.stride,
                                 batches, &queue, NULL);
    return api.hgemm_batched(layout, a.order, b.order, m, n, k, half_alpha, a.memory, a.offset,
                             a.leading, a.stride, b.memory, b.offset, b.leading, b.stride,
                             half_beta, c.memory, c.offset, c.leading, c.stride, batches, &queue,
                             NULL);
}
