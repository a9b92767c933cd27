/* cblas_sgemm and cblas_sgemv from the first BLAS that loads, on as many threads as Portile has. */
#include "bench/system/system.h"
#include "implementation.h"

#include <stdlib.h>
#include <string.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, TRANSPOSE = 112 };

#define ACCELERATE "/System/Library/Frameworks/Accelerate.framework/Accelerate"

static const char *const libraries[] = {
    PTL_BY_SYSTEM("libopenblas.so.0", "libopenblas.0.dylib", "libopenblas.dll"),
    PTL_BY_SYSTEM("libmkl_rt.so.2", "libmkl_rt.2.dylib", "mkl_rt.2.dll"),
    PTL_BY_SYSTEM("libblis.so.4", "libblis.4.dylib", "libblis.dll"),
    PTL_BY_SYSTEM("libcblas.so.3", ACCELERATE, "libcblas.dll"),
    PTL_BY_SYSTEM("libblas.so.3", "libblas.dylib", "libblas.dll")};

static void (*sgemm)(int order, int trans_a, int trans_b, int m, int n, int k, float alpha,
                     const float *a, int lda, const float *b, int ldb, float beta, float *c,
                     int ldc);
static void (*sgemv)(int order, int trans_a, int m, int n, float alpha, const float *a, int lda,
                     const float *x, int x_stride, float beta, float *y, int y_stride);

static bool set_up_openblas(runner *self, void *library, int threads)
{
    void (*set_threads)(int);
    int (*get_threads)(void);
    char *(*get_config)(void);
    char *(*get_core)(void);
    if (!ptl_bind_symbol(library, "openblas_set_num_threads", &set_threads) ||
        !ptl_bind_symbol(library, "openblas_get_num_threads", &get_threads) ||
        !ptl_bind_symbol(library, "openblas_get_config", &get_config) ||
        !ptl_bind_symbol(library, "openblas_get_corename", &get_core))
        return false;
    set_threads(threads);
    /* The configuration reads "OpenBLAS 0.3.21", then build options. */
    const char *config = get_config();
    const char *space = strchr(config, ' ');
    const char *version = space ? space + 1 : "";
    SET_TEXT(self->version, "OpenBLAS %.*s, core %s, %d threads", (int)strcspn(version, " "),
             version, get_core(), get_threads());
    return true;
}

static bool set_up_mkl(runner *self, void *library, int threads)
{
    void (*set_threads)(int);
    void (*get_version)(char *, int);
    if (!ptl_bind_symbol(library, "MKL_Set_Num_Threads", &set_threads) ||
        !ptl_bind_symbol(library, "MKL_Get_Version_String", &get_version))
        return false;
    set_threads(threads);
    char version[200] = "";
    get_version(version, (int)sizeof version - 1);
    SET_TEXT(self->version, "%s, %d threads", version, threads);
    return true;
}

static bool set_up_blis(runner *self, void *library, int threads)
{
    void (*set_threads)(int64_t);
    const char *(*get_version)(void);
    if (!ptl_bind_symbol(library, "bli_thread_set_num_threads", &set_threads) ||
        !ptl_bind_symbol(library, "bli_info_get_version_str", &get_version))
        return false;
    set_threads(threads);
    SET_TEXT(self->version, "BLIS %s, %d threads", get_version(), threads);
    return true;
}

static outcome open_runner(runner *self)
{
    const int threads = (int)self->where->info.compute_units;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        void *library = ptl_open_library(libraries[i]);
        if (!ptl_bind_symbol(library, "cblas_sgemm", &sgemm) ||
            !ptl_bind_symbol(library, "cblas_sgemv", &sgemv))
            continue;
        if (!set_up_openblas(self, library, threads) && !set_up_mkl(self, library, threads) &&
            !set_up_blis(self, library, threads))
            SET_TEXT(self->version, "%s, of unknown make and thread count", libraries[i]);
        return OUTCOME_OK;
    }
    return explain(self, OUTCOME_MISSING, "no CBLAS, such as OpenBLAS, is installed");
}

static outcome accepts(runner *self, portile_dtype dtype)
{
    if (dtype != PORTILE_F32)
        return explain(self, OUTCOME_REFUSED, "CBLAS has no %s", portile_dtype_name(dtype));
    return OUTCOME_OK;
}

static outcome allocate(runner *self, int64_t bytes, void **memory)
{
    /* Portile's own buffers get huge pages this way, so the peer's must too. */
    *memory = ptl_allocate_aligned((size_t)bytes);
    if (!*memory)
        return explain(self, OUTCOME_SKIPPED, "can't allocate %lld bytes", (long long)bytes);
    return OUTCOME_OK;
}

static outcome write_bytes(runner *self, void *memory, int64_t offset, const void *data,
                           int64_t bytes)
{
    (void)self;
    memcpy((char *)memory + offset, data, (size_t)bytes);
    return OUTCOME_OK;
}

static outcome read_bytes(runner *self, void *memory, int64_t offset, void *data, int64_t bytes)
{
    (void)self;
    memcpy(data, (char *)memory + offset, (size_t)bytes);
    return OUTCOME_OK;
}

static const storage host_storage = {allocate, ptl_free_aligned, write_bytes, read_bytes};

static outcome call(runner *self, const job *current, int64_t set)
{
    (void)self;
    const work *task = &current->task;
    const float *a = (float *)current->memory[OPERAND_A] + job_offset(current, OPERAND_A, set);
    const float *b = (float *)current->memory[OPERAND_B] + job_offset(current, OPERAND_B, set);
    float *c = (float *)current->memory[OPERAND_C] + job_offset(current, OPERAND_C, set);
    const int m = (int)task->m;
    const int n = (int)task->n;
    const int k = (int)task->k;
    for (int64_t i = 0; i < task->z * task->h; i++) {
        if (n == 1 && !task->trans_a)
            sgemv(ROW_MAJOR, NO_TRANSPOSE, m, k, task->alpha, a + i * m * k, k, b + i * k, 1, 0,
                  c + i * m, 1);
        else
            sgemm(ROW_MAJOR, task->trans_a ? TRANSPOSE : NO_TRANSPOSE,
                  task->trans_b ? TRANSPOSE : NO_TRANSPOSE, m, n, k, task->alpha, a + i * m * k,
                  task->trans_a ? m : k, b + i * k * n, task->trans_b ? k : n, 0, c + i * m * n, n);
    }
    return OUTCOME_OK;
}

static outcome wait_for_nothing(runner *self)
{
    (void)self;
    return OUTCOME_OK;
}

static const char *kernel(const job *current)
{
    const bool is_batch = current->task.z * current->task.h > 1;
    if (current->task.n == 1 && !current->task.trans_a)
        return is_batch ? "sgemv in a loop" : "sgemv";
    return is_batch ? "sgemm in a loop" : "sgemm";
}

const implementation implementation_cblas = {
    .name = "cblas",
    .multiplies = true,
    .memory = &host_storage,
    .serves = target_is_host,
    .open = open_runner,
    .accepts = accepts,
    .call = call,
    .wait = wait_for_nothing,
    .kernel = kernel,
};
