/* CLBlast's GEMM, on Portile's own queue. */
#include "tests/sweep/clblast.h"
#include "bench/dynamic.h"
#include "implementation.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool serves(const target *where)
{
    return !target_is_host(where);
}

/* CLBlast has no call for its version, but an installed file is named after it. */
static void find_version(runner *self)
{
    static const char stem[] = "libclblast.so.";
    SET_TEXT(self->version, "unknown version");
    void *routine;
    Dl_info loaded;
    if (!dynamic_bind(dynamic_open("libclblast.so.1"), "CLBlastSgemm", &routine) ||
        !dladdr(routine, &loaded))
        return;
    char *file = realpath(loaded.dli_fname, NULL);
    const char *name = file ? strrchr(file, '/') + 1 : "";
    if (strncmp(name, stem, strlen(stem)) == 0 && strchr(name + strlen(stem), '.'))
        SET_TEXT(self->version, "%s", name + strlen(stem));
    free(file);
}

static outcome open_runner(runner *self)
{
    if (!clblast_available())
        return explain(self, OUTCOME_MISSING, "CLBlast (libclblast.so.1) is not installed");
    find_version(self);
    return OUTCOME_OK;
}

/* Whether CLBlast takes f16 depends on the device, so ask it with the smallest product. */
static int try_half(portile_device *device)
{
    static const uint16_t zeros[3] = {0};
    portile_tensor cells;
    if (portile_tensor_create(device, PORTILE_F16, 1, (int64_t[]){3}, zeros, &cells) != PORTILE_OK)
        return CLBLAST_SUCCESS; /* the real run will report the trouble */
    const clblast_product product = {.dtype = PORTILE_F16,
                                     .m = 1,
                                     .n = 1,
                                     .k = 1,
                                     .batches = 1,
                                     .alpha = 1,
                                     .a = {.buffer = cells.buffer, .offset = 0, .leading = 1},
                                     .b = {.buffer = cells.buffer, .offset = 1, .leading = 1},
                                     .c = {.buffer = cells.buffer, .offset = 2, .leading = 1}};
    const int status = clblast_gemm(device, &product);
    portile_buffer_release(cells.buffer);
    return status;
}

static outcome accepts(runner *self, portile_dtype dtype)
{
    if (dtype == PORTILE_BF16)
        return explain(self, OUTCOME_REFUSED, "CLBlast has no bf16");
    /* CLBlast prints a line each time it refuses, so ask only once. */
    if (dtype == PORTILE_F16 && !self->state) {
        self->state = must_allocate(1, sizeof(int));
        *(int *)self->state = try_half(self->where->device);
    }
    if (dtype == PORTILE_F16 && *(int *)self->state == CLBLAST_NO_HALF_PRECISION)
        return explain(self, OUTCOME_REFUSED, "CLBlast refuses f16 without cl_khr_fp16");
    return OUTCOME_OK;
}

static void close_runner(runner *self)
{
    free(self->state);
}

static clblast_matrix matrix(const job *current, operand which, int64_t set, int64_t rows,
                             int64_t cols, bool transposed)
{
    return (clblast_matrix){current->memory[which], job_offset(current, which, set),
                            transposed ? rows : cols, rows * cols, transposed};
}

static outcome call(runner *self, const job *current, int64_t set)
{
    const work *task = &current->task;
    const clblast_product product = {
        .dtype = task->dtype,
        .m = task->m,
        .n = task->n,
        .k = task->k,
        .batches = task->z * task->h,
        .alpha = task->alpha,
        .a = matrix(current, OPERAND_A, set, task->m, task->k, false),
        .b = matrix(current, OPERAND_B, set, task->k, task->n, task->trans_b),
        .c = matrix(current, OPERAND_C, set, task->m, task->n, false)};
    const int status = clblast_gemm(self->where->device, &product);
    if (status != CLBLAST_SUCCESS)
        return explain(self, OUTCOME_FAILED, "CLBlast returned status %d", status);
    return OUTCOME_OK;
}

static const char *kernel(const job *current)
{
    const work *task = &current->task;
    if (task->z * task->h > 1)
        return task->dtype == PORTILE_F32 ? "SgemmStridedBatched" : "HgemmStridedBatched";
    return task->dtype == PORTILE_F32 ? "Sgemm" : "Hgemm";
}

const implementation implementation_clblast = {
    .name = "clblast",
    .caveat = "as installed, with no tuning for this device",
    .memory = &portile_storage,
    .serves = serves,
    .open = open_runner,
    .close = close_runner,
    .accepts = accepts,
    .call = call,
    .wait = wait_for_portile_device,
    .kernel = kernel,
};
