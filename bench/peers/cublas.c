/* cuBLAS, on the card behind an NVIDIA OpenCL device. */
#include "bench/system/system.h"
#include "implementation.h"

#include <portile/opencl.h>

/* Values from cublas_api.h, library_types.h and driver_types.h. */
enum { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_GEMM_DEFAULT = -1 };
enum { CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_FAST_TF32 = 77 };
enum { CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16 };
enum { CUDA_R_32F = 0, CUDA_R_16F = 2, CUDA_R_16BF = 14 };
enum { CUDA_HOST_TO_DEVICE = 1, CUDA_DEVICE_TO_HOST = 2, CUDA_OUT_OF_MEMORY = 2 };
enum { CUDA_ATTRIBUTE_PCI_BUS = 33, CUDA_ATTRIBUTE_PCI_DOMAIN = 50 };

enum { NVIDIA_VENDOR_ID = 0x10de, DEVICE_PCI_BUS_NV = 0x4008, DEVICE_PCI_DOMAIN_NV = 0x400a };

static struct {
    int (*device_count)(int *count);
    int (*attribute)(int *value, int attribute, int device);
    int (*set_device)(int device);
    int (*allocate)(void **memory, size_t bytes);
    int (*release)(void *memory);
    int (*copy)(void *to, const void *from, size_t bytes, int direction);
    int (*synchronize)(void);
    int (*take_error)(void);
    const char *(*error_text)(int error);
} cuda;

static struct {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*property)(int which, int *value);
    int (*set_math_mode)(void *handle, int mode);
    int (*gemm)(void *handle, int trans_a, int trans_b, int m, int n, int k, const void *alpha,
                const void *a, int a_type, int lda, const void *b, int b_type, int ldb,
                const void *beta, void *c, int c_type, int ldc, int compute, int algorithm);
    int (*gemm_batched)(void *handle, int trans_a, int trans_b, int m, int n, int k,
                        const void *alpha, const void *a, int a_type, int lda, long long a_stride,
                        const void *b, int b_type, int ldb, long long b_stride, const void *beta,
                        void *c, int c_type, int ldc, long long c_stride, int batches, int compute,
                        int algorithm);
    int (*sgeam)(void *handle, int trans_a, int trans_b, int m, int n, const float *alpha,
                 const float *a, int lda, const float *beta, const float *b, int ldb, float *c,
                 int ldc);
} cublas;

static bool bind_runtime(void *library)
{
    return ptl_bind_symbol(library, "cudaGetDeviceCount", &cuda.device_count) &&
           ptl_bind_symbol(library, "cudaDeviceGetAttribute", &cuda.attribute) &&
           ptl_bind_symbol(library, "cudaSetDevice", &cuda.set_device) &&
           ptl_bind_symbol(library, "cudaMalloc", &cuda.allocate) &&
           ptl_bind_symbol(library, "cudaFree", &cuda.release) &&
           ptl_bind_symbol(library, "cudaMemcpy", &cuda.copy) &&
           ptl_bind_symbol(library, "cudaDeviceSynchronize", &cuda.synchronize) &&
           ptl_bind_symbol(library, "cudaGetLastError", &cuda.take_error) &&
           ptl_bind_symbol(library, "cudaGetErrorString", &cuda.error_text);
}

static bool bind_blas(void *library)
{
    return ptl_bind_symbol(library, "cublasCreate_v2", &cublas.create) &&
           ptl_bind_symbol(library, "cublasDestroy_v2", &cublas.destroy) &&
           ptl_bind_symbol(library, "cublasGetProperty", &cublas.property) &&
           ptl_bind_symbol(library, "cublasSetMathMode", &cublas.set_math_mode) &&
           ptl_bind_symbol(library, "cublasGemmEx", &cublas.gemm) &&
           ptl_bind_symbol(library, "cublasGemmStridedBatchedEx", &cublas.gemm_batched) &&
           ptl_bind_symbol(library, "cublasSgeam", &cublas.sgeam);
}

static void *open_cuda_library(const char *stem, int major)
{
    static const char *const folders[] = {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/lib/"};
    /* CUDA 11's runtime is libcudart.so.11.0, or cudart64_110.dll. */
    static const char *const minors[] = {"", PTL_BY_SYSTEM(".0", ".0", "0")};
    void *library = NULL;
    for (size_t i = 0; i < PTL_BY_SYSTEM(COUNT_OF(folders), 1, 1) * COUNT_OF(minors) && !library;
         i++) {
        char file[64];
        SET_TEXT(file, PTL_BY_SYSTEM("%slib%s.so.%d%s", "%slib%s.%d%s.dylib", "%s%s64_%d%s.dll"),
                 folders[i / COUNT_OF(minors)], stem, major, minors[i % COUNT_OF(minors)]);
        library = ptl_open_library(file);
    }
    return library;
}

static outcome judge_cuda(runner *self, int error)
{
    if (error == 0)
        return OUTCOME_OK;
    cuda.take_error(); /* or cuBLAS would report it as its own */
    return explain(self, error == CUDA_OUT_OF_MEMORY ? OUTCOME_SKIPPED : OUTCOME_FAILED, "CUDA: %s",
                   cuda.error_text(error));
}

static outcome judge_cublas(runner *self, int status)
{
    if (status == 0)
        return OUTCOME_OK;
    return explain(self, OUTCOME_FAILED, "cuBLAS returned status %d", status);
}

/* Loads the newest release that the driver can run. */
static outcome load(runner *self, int *cards)
{
    outcome status = explain(self, OUTCOME_MISSING, "cuBLAS 11, 12 or 13 is not installed");
    for (int major = 13; major >= 11 && status != OUTCOME_OK; major--)
        if (bind_runtime(open_cuda_library("cudart", major)) &&
            bind_blas(open_cuda_library("cublas", major)))
            status = judge_cuda(self, cuda.device_count(cards));
    return status;
}

static bool is_same_card(const target *where, int card)
{
    cl_uint bus;
    cl_uint domain;
    int value;
    if (!target_query(where, DEVICE_PCI_BUS_NV, &bus, sizeof bus) ||
        cuda.attribute(&value, CUDA_ATTRIBUTE_PCI_BUS, card) != 0 || (cl_uint)value != bus)
        return false;
    /* Older drivers don't tell OpenCL the domain. */
    return !target_query(where, DEVICE_PCI_DOMAIN_NV, &domain, sizeof domain) ||
           (cuda.attribute(&value, CUDA_ATTRIBUTE_PCI_DOMAIN, card) == 0 &&
            (cl_uint)value == domain);
}

static bool serves(const target *where)
{
    cl_uint vendor;
    return where->info.kind == PORTILE_DEVICE_GPU &&
           target_query(where, CL_DEVICE_VENDOR_ID, &vendor, sizeof vendor) &&
           vendor == NVIDIA_VENDOR_ID;
}

static outcome open_runner(runner *self)
{
    int cards = 0;
    outcome status = load(self, &cards);
    if (status != OUTCOME_OK)
        return status;
    /* One driver shows both APIs the same cards, so a lone card needs no matching. */
    int card = 0;
    while (cards > 1 && card < cards && !is_same_card(self->where, card))
        card++;
    if (card == cards)
        return explain(self, OUTCOME_MISSING, "CUDA doesn't list this card");

    int version[3] = {0};
    for (int i = 0; i < 3; i++)
        cublas.property(i, &version[i]);
    SET_TEXT(self->version, "%d.%d.%d", version[0], version[1], version[2]);

    status = judge_cuda(self, cuda.set_device(card));
    if (status == OUTCOME_OK)
        status = judge_cublas(self, cublas.create(&self->state));
    /* Portile keeps sums in f32, so cuBLAS must too. */
    if (status == OUTCOME_OK)
        status = judge_cublas(
            self,
            cublas.set_math_mode(self->state, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
    return status;
}

static void close_runner(runner *self)
{
    if (self->state)
        cublas.destroy(self->state);
}

static outcome allocate(runner *self, int64_t bytes, void **memory)
{
    return judge_cuda(self, cuda.allocate(memory, (size_t)bytes));
}

static void release(void *memory)
{
    cuda.release(memory);
}

static outcome write_bytes(runner *self, void *memory, int64_t offset, const void *data,
                           int64_t bytes)
{
    return judge_cuda(self,
                      cuda.copy((char *)memory + offset, data, (size_t)bytes, CUDA_HOST_TO_DEVICE));
}

static outcome read_bytes(runner *self, void *memory, int64_t offset, void *data, int64_t bytes)
{
    return judge_cuda(self,
                      cuda.copy(data, (char *)memory + offset, (size_t)bytes, CUDA_DEVICE_TO_HOST));
}

static const storage cuda_storage = {allocate, release, write_bytes, read_bytes};

static void *address(const job *current, operand which, int64_t set)
{
    return (char *)current->memory[which] + job_byte_offset(current, which, set);
}

static bool adds(const work *task)
{
    return task->dtype == PORTILE_F32;
}

/* Sgeam works in two-dimensional tiles, so it gets a matrix rather than one long column. */
static int add(void *handle, const job *current, int64_t set)
{
    const work *task = &current->task;
    const int64_t count = op_elements(&current->call.tensors[OPERAND_C]);
    int64_t rows = task->trans_b ? task->dims[1] : count;
    while (!task->trans_b && rows > 8192 && rows % 2 == 0)
        rows /= 2;
    const int m = (int)rows;
    const int n = (int)(count / rows);
    const float one = 1;
    return cublas.sgeam(handle, CUBLAS_OP_N, task->trans_b ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, &one,
                        address(current, OPERAND_A, set), m, &one, address(current, OPERAND_B, set),
                        task->trans_b ? n : m, address(current, OPERAND_C, set), m);
}

/* cuBLAS is column-major, so it computes the transpose of C from swapped operands. */
static int multiply(void *handle, const job *current, int64_t set)
{
    static const int types[] = {
        [PORTILE_F32] = CUDA_R_32F, [PORTILE_F16] = CUDA_R_16F, [PORTILE_BF16] = CUDA_R_16BF};
    const work *task = &current->task;
    const int type = types[task->dtype];
    const int compute = task->precision == PORTILE_PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                  : CUBLAS_COMPUTE_32F;
    const int m = (int)task->m;
    const int n = (int)task->n;
    const int k = (int)task->k;
    const int batches = (int)(task->z * task->h);
    const int trans_a = task->trans_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int lda = task->trans_a ? m : k;
    const int trans_b = task->trans_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int ldb = task->trans_b ? k : n;
    const void *a = address(current, OPERAND_A, set);
    const void *b = address(current, OPERAND_B, set);
    void *c = address(current, OPERAND_C, set);
    const float zero = 0;
    if (batches == 1)
        return cublas.gemm(handle, trans_b, trans_a, n, m, k, &task->alpha, b, type, ldb, a, type,
                           lda, &zero, c, type, n, compute, CUBLAS_GEMM_DEFAULT);
    return cublas.gemm_batched(handle, trans_b, trans_a, n, m, k, &task->alpha, b, type, ldb,
                               task->k * task->n, a, type, lda, task->m * task->k, &zero, c, type,
                               n, task->m * task->n, batches, compute, CUBLAS_GEMM_DEFAULT);
}

static outcome call(runner *self, const job *current, int64_t set)
{
    return judge_cublas(self, current->task.op == &plain_add ? add(self->state, current, set)
                                                             : multiply(self->state, current, set));
}

static outcome wait_for_card(runner *self)
{
    return judge_cuda(self, cuda.synchronize());
}

static const char *kernel(const job *current)
{
    if (current->task.op == &plain_add)
        return "Sgeam";
    return current->task.z * current->task.h > 1 ? "GemmStridedBatchedEx" : "GemmEx";
}

const implementation implementation_cublas = {
    .name = "cublas",
    .multiplies = true,
    .adds = adds,
    .memory = &cuda_storage,
    .serves = serves,
    .open = open_runner,
    .close = close_runner,
    .call = call,
    .wait = wait_for_card,
    .kernel = kernel,
};
