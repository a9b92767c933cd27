/* CLBlast's GEMM, on Portile's own queue. */
#include "tests/sweep/clblast.h"
#include "bench/harness/timing.h"
#include "bench/system/system.h"
#include "cl/runtime/loader.h"
#include "clblast_tuning.h"
#include "implementation.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TRIAL_CALLS = 5, TRIAL_MS = 50 };

typedef struct prepared_gemm {
    char kernel[64];
    bool swaps_operands;
    portile_buffer *scratch;
    portile_buffer *parts[]; /* by set, and then by operand */
} prepared_gemm;

/* CLBlast has no call for its version, but an installed file is named after it. */
static void find_version(runner *self)
{
    static const char stem[] = "/libclblast.so.";
    SET_TEXT(self->version, "unknown version");
    void *routine;
    char file[PTL_PATH_SIZE];
    if (!ptl_bind_symbol(ptl_open_library(CLBLAST_LIBRARY), "CLBlastSgemm", &routine) ||
        !find_library_file(routine, file))
        return;
    const char *name = strstr(file, stem);
    if (name && strchr(name + strlen(stem), '.'))
        SET_TEXT(self->version, "%s", name + strlen(stem));
}

static outcome open_runner(runner *self)
{
    if (!clblast_available())
        return explain(self, OUTCOME_MISSING, "CLBlast (" CLBLAST_LIBRARY ") is not installed");
    find_version(self);
    clblast_describe_tuning(self->where, self->caveat, sizeof self->caveat);
    if (!self->caveat[0])
        SET_TEXT(self->caveat, "as installed, with no tuning for this device");
    return OUTCOME_OK;
}

/* CLBlast prints each refusal, which would read as a fault in the middle of a progress line. */
static int gemm_in_silence(portile_device *device, const clblast_product *product)
{
    const int saved = dup(STDERR_FILENO);
    const int nowhere = open(NULL_DEVICE, O_WRONLY);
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

/* CLBlast copies a matrix that doesn't start its buffer, so each set gets a sub-buffer. */
static outcome make_parts(runner *self, const job *current, portile_buffer **parts)
{
    __typeof__(clCreateSubBuffer) *create_part;
    bool made = ptl_bind_symbol(ptl_open_library(PTL_CL_LOADER), "clCreateSubBuffer", &create_part);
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
    prepared_gemm *made = current->prepared;
    for (int64_t i = 0; i < current->sets * GEMM_OPERANDS; i++)
        portile_buffer_release(made->parts[i]);
    portile_buffer_release(made->scratch);
    free(made);
}

static clblast_matrix matrix(const job *current, operand which, int64_t set, int64_t rows,
                             int64_t cols, bool transposed)
{
    const prepared_gemm *made = current->prepared;
    return (clblast_matrix){made->parts[set * GEMM_OPERANDS + which], 0, transposed ? rows : cols,
                            rows * cols, transposed};
}

static outcome call(runner *self, const job *current, int64_t set)
{
    const work *task = &current->task;
    const prepared_gemm *made = current->prepared;
    clblast_product product = {
        .scratch = made->scratch,
        .dtype = task->dtype,
        .m = task->m,
        .n = task->n,
        .k = task->k,
        .batches = task->z * task->h,
        .alpha = task->alpha,
        .a = matrix(current, OPERAND_A, set, task->m, task->k, task->trans_a),
        .b = matrix(current, OPERAND_B, set, task->k, task->n, task->trans_b),
        .c = matrix(current, OPERAND_C, set, task->m, task->n, false)};
    if (made->swaps_operands) {
        const clblast_matrix a = product.a;
        product.a = product.b;
        product.b = a;
        product.m = task->n;
        product.n = task->m;
        product.is_column_major = true;
    }
    const int status = clblast_gemm(self->where->device, &product);
    if (status != CLBLAST_SUCCESS)
        return explain(self, OUTCOME_FAILED, "CLBlast returned status %d", status);
    return OUTCOME_OK;
}

/* The best of a few calls. The first also compiles, so it doesn't count. */
static outcome try_kernel(runner *self, const job *current, bool takes_main, double *best_ms)
{
    if (clblast_choose_kernel(self->where, current->task.dtype, takes_main) != CLBLAST_SUCCESS)
        return explain(self, OUTCOME_FAILED, "CLBlast doesn't let its kernel be chosen");
    *best_ms = INFINITY;
    outcome status = OUTCOME_OK;
    double spent_ms = 0;
    for (int i = 0; i <= TRIAL_CALLS && spent_ms < TRIAL_MS && status == OUTCOME_OK; i++) {
        const double start = clock_ms();
        status = call(self, current, 0);
        if (status == OUTCOME_OK)
            status = wait_for_portile_device(self);
        const double ms = clock_ms() - start;
        if (i > 0) {
            spent_ms += ms;
            *best_ms = fmin(*best_ms, ms);
        }
    }
    return status;
}

/* CLBlast's own threshold between its two kernels was found before the main one was tuned. So
 * unless a file gives another, each product takes whichever is faster. */
static outcome choose_kernel(runner *self, const job *current, bool *takes_main)
{
    const work *task = &current->task;
    const clblast_file *routine = clblast_tuned(self->where, task->dtype, "GemmRoutine");
    if (routine) {
        *takes_main = (double)task->m * (double)task->n * (double)task->k >=
                      pow((double)clblast_parameter(routine, CLBLAST_THRESHOLD), 3);
        return OUTCOME_OK;
    }
    double direct_ms = 0;
    double main_ms = 0;
    outcome status = try_kernel(self, current, false, &direct_ms);
    if (status == OUTCOME_OK)
        status = try_kernel(self, current, true, &main_ms);
    *takes_main = main_ms <= direct_ms;
    /* It took the same request a moment ago. */
    (void)clblast_choose_kernel(self->where, task->dtype, *takes_main);
    return status;
}

static const char *name_routine(const work *task)
{
    if (task->z * task->h > 1)
        return task->dtype == PORTILE_F32 ? "SgemmStridedBatched" : "HgemmStridedBatched";
    return task->dtype == PORTILE_F32 ? "Sgemm" : "Hgemm";
}

/* Room for padded copies of all three matrices, which CLBlast would allocate in each call. */
static void make_scratch(const runner *self, const work *task, const clblast_file *tuned,
                         prepared_gemm *made)
{
    const double side = (double)(clblast_parameter(tuned, "MWG") + clblast_parameter(tuned, "NWG"));
    const double m = (double)task->m + side;
    const double n = (double)task->n + side;
    const double k = (double)task->k +
                     (double)(clblast_parameter(tuned, "KWG") * clblast_parameter(tuned, "KREG"));
    const int64_t elements = (int64_t)(m * k + k * n + m * n);
    portile_tensor room;
    if (task->z * task->h == 1 && portile_tensor_create(self->where->device, task->dtype, 1,
                                                        &elements, NULL, &room) == PORTILE_OK)
        made->scratch = room.buffer;
}

static outcome prepare(runner *self, job *current)
{
    const work *task = &current->task;
    prepared_gemm *made = must_allocate(1, sizeof *made + (size_t)current->sets * GEMM_OPERANDS *
                                                              sizeof(portile_buffer *));
    current->prepared = made;
    SET_TEXT(made->kernel, "%s", name_routine(task));
    outcome status = make_parts(self, current, made->parts);
    const clblast_file *tuned = clblast_tuned(self->where, task->dtype, "Xgemm");
    if (status != OUTCOME_OK || !tuned)
        return status;
    /* The main kernel's first form is column-major, and would have c transposed twice. */
    made->swaps_operands = clblast_parameter(tuned, "GEMMK") == 0;
    make_scratch(self, task, tuned, made);
    bool takes_main = false;
    status = choose_kernel(self, current, &takes_main);
    SET_TEXT(made->kernel, "%s tuned, %s", name_routine(task),
             takes_main ? "Xgemm" : "XgemmDirect");
    return status;
}

static const char *kernel(const job *current)
{
    const prepared_gemm *made = current->prepared;
    return made->kernel;
}

const implementation implementation_clblast = {
    .name = "clblast",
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
