/* CLBlast's GEMM, on Portile's own queue. */
#include "tests/sweep/clblast.h"
#include "bench/harness/dynamic.h"
#include "cl/runtime/loader.h"
#include "implementation.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* CLBlast prints each refusal, which would read as a fault in the middle of a progress line. */
static int gemm_in_silence(portile_device *device, const clblast_product *product)
{
    const int saved = dup(STDERR_FILENO);
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (saved >= 0 && nowhere >= 0)
        dup2(nowhere, STDERR_FILENO);
    const int status = clblast_gemm(device, product);
    if (saved >= 0) {
        dup2(saved, STDERR_FILENO);
        close(saved);
    }
    if (nowhere >= 0)
        close(nowhere);
    return status;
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
    const int status = gemm_in_silence(device, &product);
    portile_buffer_release(cells.buffer);
    return status;
}

static outcome accepts(runner *self, portile_dtype dtype)
{
    if (dtype == PORTILE_BF16)
        return explain(self, OUTCOME_REFUSED, "CLBlast has no bf16");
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
    clblast_release_programs();
    free(self->state);
}

/* CLBlast copies a matrix that doesn't start its buffer, so each set gets a sub-buffer.
 * `prepared` lists those, by set and then by operand. */
static outcome prepare(runner *self, job *current)
{
    portile_buffer **parts =
        must_allocate((size_t)current->sets * GEMM_OPERANDS, sizeof(portile_buffer *));
    current->prepared = parts;
    __typeof__(clCreateSubBuffer) *create_part;
    bool made = dynamic_bind(dynamic_open("libOpenCL.so.1"), "clCreateSubBuffer", &create_part);
    for (int64_t i = 0; made && i < current->sets * GEMM_OPERANDS; i++) {
        const operand which = (operand)(i % GEMM_OPERANDS);
        if (i < GEMM_OPERANDS) {
            parts[i] = portile_buffer_retain(current->memory[which]);
            continue;
        }
        const cl_buffer_region region = {(size_t)job_byte_offset(current, which, i / GEMM_OPERANDS),
                                         (size_t)job_byte_offset(current, which, 1)};
        cl_mem whole;
        cl_mem part = NULL;
        if (portile_cl_get_buffer(current->memory[which], &whole) == PORTILE_OK)
            part = create_part(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
        made = part && portile_cl_wrap_buffer(self->where->device, part, &parts[i]) == PORTILE_OK;
        if (part)
            ptl_cl.ReleaseMemObject(part);
    }
    return made ? OUTCOME_OK : explain(self, OUTCOME_FAILED, "the driver refused a sub-buffer");
}

static void discard(job *current)
{
    portile_buffer **parts = current->prepared;
    for (int64_t i = 0; i < current->sets * GEMM_OPERANDS; i++)
        portile_buffer_release(parts[i]);
    free(current->prepared);
}

static clblast_matrix matrix(const job *current, operand which, int64_t set, int64_t rows,
                             int64_t cols, bool transposed)
{
    portile_buffer *const *parts = current->prepared;
    return (clblast_matrix){parts[set * GEMM_OPERANDS + which], 0, transposed ? rows : cols,
                            rows * cols, transposed};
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
        .a = matrix(current, OPERAND_A, set, task->m, task->k, task->trans_a),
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
    .multiplies = true,
    .memory = &portile_storage,
    .serves = target_is_opencl,
    .open = open_runner,
    .close = close_runner,
    .accepts = accepts,
    .prepare = prepare,
    .discard = discard,
    .call = call,
    .wait = wait_for_portile_device,
    .kernel = kernel,
};
